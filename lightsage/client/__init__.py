"""The same operations, on a server."""
