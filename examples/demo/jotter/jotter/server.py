from mcp.server.mcpserver import MCPServer

from jotter import notes

server = MCPServer("jotter")


@server.tool()
def add_note(text: str, tag: str | None = None) -> str:
    """Save a note."""
    return notes.add(text, tag)


@server.tool()
def list_notes(tag: str | None = None) -> str:
    """Show the notes, or those with one tag."""
    return notes.listing(tag)


@server.tool()
def find_notes(word: str) -> str:
    """Show the notes that hold a word."""
    return notes.search(word)


def main():
    server.run()
