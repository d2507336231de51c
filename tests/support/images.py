"""Builds what every test needs, with the downloads side by side."""

from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from lightsage.agents import HARNESSES
from lightsage.agents.base import Platform
from lightsage.backends.host_network import HostNetwork
from lightsage.backends.images import Images
from lightsage.core.settings import Settings
from tests.support.engine import build_images


def build_ahead(engine):
    host = HostNetwork(Settings())
    images = Images(engine, host, mock.Mock(), None)

    def fetch_harnesses():
        for harness in HARNESSES.values():
            if package := harness.package(Platform(images._cpu(), musl=False)):
                images._fetched(harness.title, [package.spec])

    images._npm()
    with ThreadPoolExecutor() as pool:
        fetching = pool.submit(fetch_harnesses)
        images.for_run([], [])
        own = pool.submit(build_images, engine, host.certificates)
        fetching.result()
        images.for_run(list(HARNESSES.values()), [])
        own.result()
