"""`serve_harness` as a real process on real pipes."""

import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from pydantic import TypeAdapter

from conformance_kit import RpcError, serve_harness
from conformance_kit.mostra import wire

SHIM = """
import subprocess, threading
from conformance_kit import RpcError, refusal, serve_harness
from conformance_kit.mostra import wire

class Shim:
    released = threading.Event()

    def initialize(self):
        print("a stray print")
        subprocess.run("echo from a child; cat", shell=True)
        return wire.HostDescription(host=wire.Software(name="é", version="1"), ports=[], features=[])

    async def start(self, params):
        raise refusal("MOSTRA_HOME_LOCKED", params.home)

    def call(self, method, params, timeout_ms):
        match method:
            case "block": return self.released.wait()
            case "block-for-ever": threading.Event().wait()
            case "release": self.released.set()
            case "refuse": raise RpcError(-32000, "no", {"code": "MOSTRA_X_Y"})
            case "bug": raise KeyError("private detail")
            case "echo": return [params, timeout_ms]

    def stop(self):
        print("stopped")

print("printed before serving")
serve_harness(Shim(), store=wire.StoreResult.empty)
"""


def line(id, method, **params):
    return json.dumps({"jsonrpc": "2.0", "id": id, "method": f"harness/{method}", "params": params}) + "\n"


def call(id, name, **params):
    request = {"jsonrpc": "2.0", "id": id, "method": "harness/call", "params": {"method": name, **params}}
    return json.dumps(request) + "\n"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The replies by id, and stderr, of one whole conversation."""
    requests = [
        call("block", "block"),
        call("for-ever", "block-for-ever"),
        line("initialize", "initialize"),
        line("start", "start", home="/h", env={}),
        line("null-mode", "start", home="/h", env={}, mode=None),
        line("coerced", "start", home="/h", env={"A": 1}),
        line("store", "store"),
        line("script", "script", port="identity", answer=None),
        line("unknown", "unknown"),
        call("echo", "echo", params={"a": None}, timeoutMs=5),
        call("refuse", "refuse"),
        call("bug", "bug"),
        "not json\n",
        call("release", "release"),
    ]
    stderr = tmp_path_factory.mktemp("serve") / "stderr"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        stderr.open("w") as log,
        subprocess.Popen([sys.executable, "-Ic", SHIM], stderr=log, **pipes) as shim,
    ):
        shim.stdin.write("".join(requests))
        shim.stdin.flush()
        replies = [json.loads(shim.stdout.readline()) for _ in requests[1:]]
        shim.stdin.close()
        assert shim.stdout.read() == ""
    assert shim.returncode == 0
    return {reply["id"]: reply for reply in replies}, stderr.read_text()


def test_results_are_shaped_as_the_protocol_says(served):
    results = {id: reply["result"] for id, reply in served[0].items() if "result" in reply}
    lists = ["deliveries", "drafts", "activations", "identity", "policies", "secrets"]
    host = {"name": "é", "version": "1"}
    assert results == {
        "initialize": {"revision": "2026-10-21", "host": host, "ports": [], "features": []},
        "store": {name: [] for name in lists},
        "echo": {"result": [{"a": None}, 5]},
        "refuse": {"error": {"code": -32000, "data": {"code": "MOSTRA_X_Y"}}},
        "block": {"result": True},
        "release": {"result": None},
    }
    assert type(results["echo"]["result"][1]) is int


def test_each_error_has_a_whole_diagnostic(served):
    errors = {id: reply["error"] for id, reply in served[0].items() if "error" in reply}
    assert {id: (error["code"], error["data"]["code"]) for id, error in errors.items()} == {
        "start": (-32000, "MOSTRA_HOME_LOCKED"),
        "null-mode": (-32602, "MOSTRA_HOST_INVALID_PARAMS"),
        "coerced": (-32602, "MOSTRA_HOST_INVALID_PARAMS"),
        "script": (-32601, "MOSTRA_HOST_METHOD_UNKNOWN"),
        "unknown": (-32601, "MOSTRA_HOST_METHOD_UNKNOWN"),
        "bug": (-32603, "MOSTRA_HOST_INTERNAL_ERROR"),
        None: (-32700, "MOSTRA_HOST_MALFORMED"),
    }
    for error in errors.values():
        assert error["data"].keys() == {"code", "severity", "message", "phase", "docs"}


def test_prints_and_the_details_of_a_bug_land_on_stderr(served):
    replies, stderr = served
    for text in "printed before serving", "a stray print", "from a child", "private detail":
        assert text in stderr
    assert "private detail" not in json.dumps(replies)


def test_the_end_of_input_runs_stop(served):
    assert served[1].endswith("stopped\n")


def test_files_serve_as_stdin_and_stdout_and_a_shim_loads_no_heavy_library(tmp_path):
    (tmp_path / "in").write_text(call(1, "any"))
    shim = """
import sys
from conformance_kit import serve_harness
async def call(method, params, timeout_ms):
    return sorted({"pydantic", "typer", "rich", "psutil", "httpx2"} & sys.modules.keys())
serve_harness(call=call)
print("ours again")
"""
    with (tmp_path / "in").open() as source, (tmp_path / "out").open("w") as sink:
        subprocess.run([sys.executable, "-c", shim], stdin=source, stdout=sink, check=True)
    reply, last = (tmp_path / "out").read_text().splitlines()
    assert json.loads(reply)["result"] == {"result": []}
    assert last == "ours again"


@pytest.mark.parametrize(
    ("arguments", "handlers", "advice"),
    [([], {"initialise": dict}, "not a harness handler"), ([object], {}, "instance"), ([{}], {}, "keywords")],
)
def test_a_beginners_mistake_gets_its_own_message(arguments, handlers, advice):
    with pytest.raises(TypeError, match=advice):
        serve_harness(*arguments, **handlers)


SOUND_PARAMS = {
    wire.StartParams: {"home": "/h", "env": {"A": "b"}, "mode": "attach"},
    wire.CallParams: {"method": "m", "params": {}, "timeoutMs": 1},
    wire.ScriptParams: {"port": "identity", "answer": None},
    wire.EventsParams: {"name": "n", "filter": {"types": ["a"]}, "pages": 1, "timeoutMs": 1},
}
ODD_VALUES = [
    ...,
    None,
    True,
    2,
    2.0,
    2.5,
    "spawn",
    "secrets",
    [],
    ["a"],
    {},
    {"types": None},
    {"types": [1]},
]


@pytest.mark.parametrize("kind", SOUND_PARAMS, ids=lambda kind: kind.__name__)
@given(st.data())
def test_params_are_accepted_exactly_when_their_published_schema_does(kind, data):
    changed = st.dictionaries(
        st.sampled_from(list(SOUND_PARAMS[kind])), st.sampled_from(ODD_VALUES), max_size=1
    )
    params = {
        key: value for key, value in (SOUND_PARAMS[kind] | data.draw(changed)).items() if value is not ...
    }
    if Draft202012Validator(TypeAdapter(kind).json_schema()).is_valid(params):
        assert isinstance(kind.from_wire(params), kind)
    else:
        with pytest.raises(RpcError, match="invalid params"):
            kind.from_wire(params)
