"""Runs the server, with its built-in worker."""

import socket
import threading
import time
from collections.abc import Callable
from itertools import count
from typing import Any

import uvicorn

from lightsage.core.errors import LightsageError
from lightsage.core.limits import raise_descriptor_limit
from lightsage.core.logging import logger
from lightsage.core.settings import DEFAULT_PROJECT, Settings
from lightsage.runner.fleet import surviving, watch_leases
from lightsage.server.app import create_app
from lightsage.service.team import check_shared_key, create_key, new_worker
from lightsage.store import Store
from lightsage.store.leases import LeaseWatch
from lightsage.suites.targets import read_targets

_SWEEP_SECONDS = 6 * 3600


def serve(
    settings: Settings, address: tuple[str, int], slots: int, on_stop: Callable[[Any], None]
) -> None:
    """With no `slots` it has no worker. While that drains, the API still answers."""
    check_shared_key(settings)
    read_targets(settings)
    worker = new_worker(settings, slots) if slots else None
    raise_descriptor_limit()
    listener, app, store = _listen(*address), create_app(settings), Store(settings)
    store.database.patience = 0  # A caller is told of an outage, and tries again.
    config = uvicorn.Config(
        app, log_config=None, log_level="critical", access_log=False, timeout_graceful_shutdown=5
    )
    server, stops = uvicorn.Server(config), list[int]()

    def stop(number: int, _: object) -> None:
        stops.append(number)
        if worker:
            worker.stop()

    on_stop(stop)
    # Off the main thread, uvicorn leaves the signals to us.
    web = threading.Thread(target=server.run, args=([listener],), daemon=True)
    web.start()
    threading.Thread(target=_keep_house, args=(store,), daemon=True).start()
    _announce(settings, address[0], listener.getsockname()[1])
    if worker:
        worker.run()
    while not stops and web.is_alive():
        time.sleep(0.1)
    app.state.hub.closing = server.should_exit = True
    web.join()


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    except OSError as error:
        message = f"Cannot listen on {host}:{port}: {error.strerror}."
        raise LightsageError("invalid_input", message, "Pass another --host or --port.") from None
    return listener


def _announce(settings: Settings, host: str, port: int) -> None:
    shown = "127.0.0.1" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    url, access = f"http://{shown}:{port}", Store(settings).access
    logger().info("listening", url=url)
    lines = [f"Lightsage Studio is at {url}"]
    if not access.keys():
        first = create_key(settings, DEFAULT_PROJECT, "The first sign-in", [])
        link = access.start_session(first.id, is_link=True)
        lines += [f"Sign in, once and within a day: {url}/sign-in?link={link}"]
    print(*lines, "Make a key with: lightsage studio keys create", sep="\n", flush=True)


def _keep_house(store: Store) -> None:
    watch = LeaseWatch(store.database)
    for second in count():
        watch_leases(watch)
        with surviving():
            store.lifecycle.end_orphans()
            if second % _SWEEP_SECONDS == 0:
                store.uploads.drop_unused()
        time.sleep(1)
