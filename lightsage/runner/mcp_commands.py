"""Finds the commonest reason why a stdio server did not start. No harness names it."""

import shlex

from lightsage.backends.commands import Collector, Command
from lightsage.backends.sandbox import Sandbox
from lightsage.core.errors import AttemptError
from lightsage.models.mcp import McpServer

_SECONDS = 30
_FETCHERS = ("npx", "uvx", "pipx", "bunx")
_NO_FOLDER, _NO_COMMAND = 3, 4


def find_missing(
    sandbox: Sandbox, servers: list[McpServer], env: dict[str, str]
) -> AttemptError | None:
    for server in (server for server in servers if server.type == "stdio"):
        script = f"cd -- {shlex.quote(server.cwd or '.')} || exit {_NO_FOLDER}; "
        if "PATH" in server.env:
            script += f"PATH={shlex.quote(server.env['PATH'])}; "
        script += f"command -v -- {shlex.quote(server.command)} || exit {_NO_COMMAND}"
        code = sandbox.run(Command(script, env), Collector(_SECONDS)).code
        if code == _NO_FOLDER:
            return _unavailable(server, f"its cwd {server.cwd} does not exist", "Correct it.")
        if code == _NO_COMMAND:
            remedy = "Install it with --cli."
            if " " in server.command:
                remedy = "Put its arguments in `args`, and install it with --cli."
            return _unavailable(server, f"its command `{server.command}` is not installed", remedy)
    return None


def advice(servers: list[McpServer]) -> str:
    """For a server that did not start although its command is there."""
    if fetcher := next((s.command for s in servers if s.command in _FETCHERS), None):
        return (
            f"{fetcher} needs the network in every attempt: install the server with --cli instead."
        )
    return ""


def _unavailable(server: McpServer, cause: str, remedy: str) -> AttemptError:
    message = f"The MCP server {server.name} did not start: {cause}."
    return AttemptError("mcp", "mcp_unavailable", message, remedy)
