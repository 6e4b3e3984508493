"""A server that passes every scenario. `prove` compares the broken ones with it."""

import json
import sys

SCHEMA = {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]}


def answer(method, params):
    match method, params:
        case "initialize", _:
            about = {"serverInfo": {"name": "plain-example", "version": "1"}, "capabilities": {"tools": {}}}
            return {"result": {"protocolVersion": "2025-11-25", **about}}
        case "ping", _:
            return {"result": {}}
        case "tools/list", _:
            return {"result": {"tools": [{"name": "shout", "inputSchema": SCHEMA}]}}
        case "tools/call", {"name": "shout", "arguments": {"text": str(text)}}:
            return {"result": {"content": [{"type": "text", "text": text.upper()}]}}
        case "tools/call", {"name": "shout"}:
            return {"result": {"content": [{"type": "text", "text": "text is required"}], "isError": True}}
        case "tools/call", _:
            return {"error": {"code": -32602, "message": "unknown tool"}}
    return {"error": {"code": -32601, "message": "unknown method"}}


def serve(answer):
    for line in sys.stdin.buffer:
        request = json.loads(line)
        if "id" in request:
            outcome = answer(request["method"], request.get("params", {}))
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}), flush=True)


if __name__ == "__main__":
    serve(answer)
