"""A sandbox's ways out over its stream."""

from collections.abc import Callable
from functools import partial

from lightsage.backends.sandbox import Sandbox
from lightsage.backends.tunnels import Connect, anywhere, forward, proxy
from lightsage.runner.confinement import PRIVATE, sandbox_network
from lightsage.runner.plan import Plan
lazy from lightsage.backends.public import public_only

_PROXIES = ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY")


def open_ways_out(
    sandbox: Sandbox, plan: Plan, refused: Callable[[str], None], *, install: bool = False
) -> dict[str, str]:
    """Returns the variables that lead commands to them."""
    request, settings = plan.request, plan.settings
    for port in request.forwarded if request.network != "host" and not install else ():
        sandbox.listen(partial(forward, port), port)
    if not (allowed := sandbox_network(request, settings, install=install)[1]):
        return {}
    connect: Connect = anywhere
    if settings.remote:
        connect = public_only(settings.words(PRIVATE))
    port = sandbox.listen(partial(proxy, allowed, refused, connect=connect))
    return {
        **dict.fromkeys(_PROXIES, f"http://127.0.0.1:{port}"),
        **dict.fromkeys(("no_proxy", "NO_PROXY"), "localhost,127.0.0.1"),
        "NODE_USE_ENV_PROXY": "1",
    }
