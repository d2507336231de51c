"""Checks what a run needs. It calls no model."""

import shutil
from collections.abc import Callable
from functools import partial

from lightsage.agents import HARNESSES
from lightsage.agents.base import Harness
from lightsage.backends.base import Notes
from lightsage.backends.engine import Engine
from lightsage.backends.host_network import HostNetwork
from lightsage.backends.images import default_image_is_built
from lightsage.core.errors import LightsageError
from lightsage.core.masking import Masker
from lightsage.core.settings import Settings
from lightsage.core.text import plural
from lightsage.inputs.secrets import provider_secrets
from lightsage.judging.model import choose_panel
from lightsage.models.machine import Diagnostic, Health
from lightsage.models.request import BackendName, size_in_words
from lightsage.providers.catalog import endpoint, first_set, needed_variable
from lightsage.service.cluster_doctor import ClusterChecks
from lightsage.store import Store
from lightsage.store.leases import read_load

_LOW_DISK = 2**30


class _Warning(LightsageError):
    """Runs can start, but some will not work."""


def diagnose(settings: Settings, backend: BackendName | None, notes: Notes) -> Health:
    masker = Masker([*provider_secrets(settings), *HostNetwork(settings).secrets])
    checks = []

    def check(name: str, probe: Callable[[], str], *, needed: bool = True) -> bool:
        try:
            checks.append(Diagnostic(name=name, status="ok", message=masker.text(probe())))
        except LightsageError as error:
            checks.append(
                Diagnostic(
                    name=name,
                    status="failed" if needed and not isinstance(error, _Warning) else "warning",
                    message=masker.text(error.message),
                    remedy=error.remedy,
                )
            )
        return checks[-1].status != "failed"

    check("store", partial(_store, settings))
    if settings.remote:
        check("workers", partial(_workers, settings))
    elif (backend or settings.backend) == "kubernetes":
        for name, step, needed in ClusterChecks(settings, notes).steps():
            if not check(name, step, needed=needed):
                break
    elif check("docker", lambda: _docker(Engine(settings))):
        check("image", lambda: _image(Engine(settings), settings))
    for harness in HARNESSES.values():
        if harness.provider:
            check(harness.name, partial(_provider, harness, settings), needed=False)
    check("judge", lambda: choose_panel([], settings)[0].label, needed=False)
    return Health(ok=all(check.status != "failed" for check in checks), checks=checks)


def _store(settings: Settings) -> str:
    database = Store(settings).database
    with database.write():
        free = shutil.disk_usage(database.home).free
    if settings.remote or database.is_shared:
        return "It answers."
    message = f"{database.place}, with {size_in_words(free)} free."
    if free < _LOW_DISK:
        raise _Warning("low_disk", message, "Free some space, or set LIGHTSAGE_HOME.")
    return message


def _workers(settings: Settings) -> str:
    load = read_load(Store(settings).database)
    if not load.workers:
        raise LightsageError(
            "no_worker", "No worker is running.", "Start `lightsage studio worker`."
        )
    return f"{plural(load.workers, 'worker')}, for {plural(load.slots, 'attempt')} at a time."


def _docker(engine: Engine) -> str:
    info = engine.info
    message = (
        f"Engine {info['ServerVersion']} at {engine.address}: {info['OSType']}/"
        f"{engine.architecture}, {info['NCPU']} CPUs, {size_in_words(info['MemTotal'])}."
    )
    if info["OSType"] != "linux":
        raise LightsageError("wrong_platform", message, "Switch Docker to Linux containers.")
    if not info.get("MemoryLimit") or not info.get("PidsLimit"):
        remedy = "Enable the memory and pids cgroup controllers."
        raise _Warning("no_limits", f"{message} It cannot enforce a sandbox's limits.", remedy)
    if not info.get("IPv4Forwarding"):
        remedy = "Pass --network host for commands that need the internet."
        raise _Warning("no_forwarding", f"{message} Its bridge has no way out.", remedy)
    return message


def _image(engine: Engine, settings: Settings) -> str:
    if name := settings.get("LIGHTSAGE_IMAGE"):
        return f"{name} is {'present' if engine.inspect(name) else 'pulled by the first run'}."
    built = default_image_is_built(engine)
    return f"The default image is {'ready' if built else 'built by the first run'}."


def _provider(harness: Harness, settings: Settings) -> str:
    provider = first_set(harness.providers, settings)
    if provider is None and harness.providers[1:]:
        names = ", ".join(map(needed_variable, harness.providers))
        message = f"{harness.title} needs its model's provider, and none is set."
        raise LightsageError("missing_key", message, f"Export one of {names}.")
    provider = provider or harness.providers[0]
    url = endpoint(provider, settings, harness.title).url
    where = "" if settings.remote else f", for {url}"
    return f"{needed_variable(provider)} is set{where}. It was not tried."
