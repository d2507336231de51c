"""MCP servers, in the forms that clients' files have them."""

import re
from typing import Any

from lightsage.core.errors import LightsageError

_COLLECTIONS = ("mcpservers", "mcp_servers", "servers", "mcps")


def servers_in(data: Any, label: str) -> list[Any]:
    """One server, a list of them, servers by name, or a client's file that holds those."""
    if isinstance(data, dict):
        if keys := [key for key in data if key.lower() in _COLLECTIONS]:
            data = data[keys[0]]
        elif any(not isinstance(value, dict) for value in data.values()) or not data:
            data = [data]
    if isinstance(data, dict):
        data = [{**s, "name": name} if isinstance(s, dict) else [s] for name, s in data.items()]
    if not isinstance(data, list) or not data:
        raise LightsageError("mcp", f"{label} holds no server.", 'Write {"mcpServers": {...}}.')
    servers = [server for server in data if not _is_disabled(server)]
    # The server would get it as typed, and the agent be blamed for the bad token.
    if asked := re.search(r"\$\{input:[\w.-]+\}", str(servers)):
        message = f"{label} holds {asked[0]}, which only VS Code can fill."
        raise LightsageError("mcp", message, "Write ${NAME} there, and pass --env NAME.")
    return servers


def _is_disabled(server: Any) -> bool:
    return isinstance(server, dict) and str(server.get("disabled")).lower() in ("true", "yes")
