"""A server on the official `mcp` package."""

from mcp.server import MCPServer

server = MCPServer("official-example", version="1")


@server.tool()
def shout(text: str) -> str:
    """Gives the text in capitals."""
    return text.upper()


if __name__ == "__main__":
    server.run()
