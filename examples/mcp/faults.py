"""The plain server with one fault, named by the argument."""

import signal
import sys

from plain_server import answer, serve


def spoiled(method, params):
    outcome = answer(method, params)
    match sys.argv[1], method, outcome:
        case "no-version", "initialize", _:
            del outcome["result"]["serverInfo"]["version"]
        case "echoes-version", "initialize", _:
            outcome["result"]["protocolVersion"] = params["protocolVersion"]
        case "pong", "ping", _:
            outcome["result"] = {"pong": True}
        case "wrong-code", _, {"error": {"code": -32601}}:
            outcome["error"]["code"] = -32603
        case "no-schema", "tools/list", _:
            del outcome["result"]["tools"][0]["inputSchema"]
        case "any-tool", "tools/call", {"error": _}:
            outcome = {"result": {"content": []}}
        case "hides-errors", "tools/call", {"result": result}:
            result.pop("isError", None)
    return outcome


serve(spoiled)
if sys.argv[1] == "lingers":
    signal.pause()
