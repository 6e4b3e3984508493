"""How soon a `serve_harness` shim first answers, and how many round trips it makes."""

import json
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from benchmarks.rows import Row

STARTS = 15
ROUNDS = 7
TRIPS = 6400

SERVED = """
from conformance_kit import serve_harness

async def initialize():
    return {"host": {"name": "benchmark", "version": "1"}, "ports": [], "features": []}

async def call(method, params, timeout_ms):
    return params

serve_harness(initialize=initialize, call=call)
"""
BARE = """
import json, sys

for line in sys.stdin:
    request = json.loads(line)
    result = {"result": request["params"].get("params")}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
CALL = {"method": "echo", "params": {"text": "hello"}}


class Client:
    def __init__(self, stdin: IO[bytes], stdout: IO[bytes]) -> None:
        self._stdin, self._stdout = stdin, stdout

    def ask(self, method: str, params: object, at_once: int = 1) -> None:
        for id in range(at_once):
            request = {"jsonrpc": "2.0", "id": id, "method": method, "params": params}
            self._stdin.write(json.dumps(request).encode() + b"\n")
        self._stdin.flush()
        for _ in range(at_once):
            if "result" not in (reply := json.loads(self._stdout.readline())):
                raise RuntimeError(f"the shim refused: {reply}")

    def rate(self, at_once: int) -> float:
        began = time.perf_counter()
        for _ in range(TRIPS // at_once):
            self.ask("harness/call", CALL, at_once)
        return TRIPS / (time.perf_counter() - began)


@contextmanager
def started(source: str) -> Iterator[Client]:
    with subprocess.Popen(
        [sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as shim:
        assert shim.stdin and shim.stdout
        client = Client(shim.stdin, shim.stdout)
        client.ask("harness/initialize", {})
        yield client


def first_answer() -> float:
    began = time.perf_counter()
    with started(SERVED):
        return time.perf_counter() - began


def measure(unit: float) -> Iterator[Row]:
    seconds = statistics.median(first_answer() for _ in range(STARTS))
    yield Row("A serve_harness shim, from start to its first answer", seconds / unit, "units", at_most=3)
    with started(BARE) as bare, started(SERVED) as served:
        served.ask("harness/call", CALL)
        # Taken in turns, so that a busy moment slows all three alike.
        rounds = [(bare.rate(1), served.rate(1), served.rate(64)) for _ in range(ROUNDS)]
    floor, single, overlapped = map(statistics.median, zip(*rounds, strict=True))
    share = "of a bare loop's rate"
    yield Row("Round trips to a shim, one at a time", single / floor, share, at_least=1 / 3)
    yield Row("Round trips to a shim, 64 at once", overlapped / floor, share, at_least=1)
