"""A small conformance suite for MCP servers on stdio, with the kit's whole command line.

python examples/mcp/suite.py --server "python examples/mcp/official_server.py"
"""

import shlex
import sys
from pathlib import Path

from conformance_kit import (
    Declared,
    Document,
    Refused,
    Skipped,
    StdioTarget,
    expect,
    main,
    open_stdio,
    require,
    scenario,
    scenarios_in,
    stdio_suite,
    until,
)

VERSION = "2025-11-25"
METHOD_NOT_FOUND = -32601


async def initialize(server: StdioTarget, version: str) -> Document:
    client = {"name": "mcp-example-suite", "version": "1"}
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": client}
    return Document(await server.request("initialize", params), "the answer to initialize")


async def handshake(server: StdioTarget) -> Declared:
    server.greeting = await initialize(server, VERSION)
    server.notify("notifications/initialized")
    name = server.greeting.text("serverInfo.name")
    # As features, capabilities let a scenario say `needs={"tools"}`.
    return Declared(name, features=list(server.greeting.part("capabilities").value), isolated=True)


async def list_tools(server: StdioTarget) -> list[Document]:
    return Document(await server.request("tools/list"), "the tool list").items("tools")


@scenario("lifecycle.initialize", catches={"no-version"})
async def introduces_itself(server: StdioTarget) -> None:
    """The answer to initialize has the protocol's version and the server's own."""
    server.greeting.text("protocolVersion")
    server.greeting.text("serverInfo.version")


@scenario("lifecycle.version", catches={"echoes-version"})
async def offers_a_version(server: StdioTarget) -> None:
    """Asked for a version that does not exist, a server offers one that it speaks."""
    async with open_stdio(server.command, server.context) as fresh:
        offered = (await initialize(fresh, "1999-01-01")).text("protocolVersion")
    require("own-version", offered != "1999-01-01", "a version that the server speaks", offered)


@scenario("lifecycle.exit", catches={"lingers"})
async def exits(server: StdioTarget) -> None:
    """A server exits when its stdin is closed."""

    async def state() -> str:
        return server.child.describe_exit()

    await server.close_stdin()
    await until("exits", state, lambda _: server.child.returncode is not None, "the server to exit")


@scenario("ping.empty", catches={"pong"})
async def ping(server: StdioTarget) -> None:
    """A ping gets an empty result."""
    result = await server.request("ping")
    require("empty", isinstance(result, dict) and result.keys() <= {"_meta"}, "an empty object", result)


@scenario("errors.unknown-method", catches={"wrong-code"})
async def unknown_method(server: StdioTarget) -> None:
    """An unknown method is refused with -32601, and the server carries on."""
    error = await server.refusal("no/such-method")
    expect("code", error.code, equals=METHOD_NOT_FOUND)
    await server.request("ping")


@scenario("tools.list", needs={"tools"}, catches={"no-schema"})
async def tools_have_schemas(server: StdioTarget) -> None:
    """Each tool has a name, and a schema that describes an object."""
    for tool in await list_tools(server):
        tool.text("name")
        tool.expect("object-schema", "inputSchema.type", equals="object")


@scenario("tools.unknown", needs={"tools"}, catches={"any-tool"})
async def unknown_tool(server: StdioTarget) -> None:
    """A call of an unknown tool is a protocol error, not a result."""
    await server.refusal("tools/call", {"name": "no-such-tool", "arguments": {}})


@scenario("tools.bad-arguments", needs={"tools"}, catches={"hides-errors"})
async def bad_arguments(server: StdioTarget) -> None:
    """A call that lacks a required argument is reported as an error."""
    tools = [tool for tool in await list_tools(server) if tool.get("inputSchema.required")]
    if not tools:
        raise Skipped("inconclusive", "no tool has a required argument")
    try:
        result = await server.request("tools/call", {"name": tools[0].text("name"), "arguments": {}})
    except Refused:
        return
    Document(result, "the result").expect("is-error", "isError", equals=True)


def python(script: str, *arguments: str) -> str:
    return shlex.join([sys.executable, str(Path(__file__).with_name(script)), *arguments])


SCENARIOS = scenarios_in(sys.modules[__name__])
SUITE = stdio_suite(
    "mcp",
    SCENARIOS,
    handshake=handshake,
    command=f"python {shlex.quote(sys.argv[0])}",
    sound=python("plain_server.py"),
    breaks={fault: python("faults.py", fault) for item in SCENARIOS for fault in item.catches},
)

if __name__ == "__main__":
    main(SUITE)
