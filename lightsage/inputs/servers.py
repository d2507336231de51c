"""MCP servers, in the forms that clients' files have them."""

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
    return [s for s in data if not (isinstance(s, dict) and s.get("disabled") == "true")]
