"""Verdicts and clean-up under strain: `python -m benchmarks.stress [--rounds N] [PART...]`."""

import argparse
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil

import provider_connector

MARKER = f"STRESS_{os.getpid()}"
HOST = "mostra-conformance-reference-host"
EXPLORED_BREAKS = """
    store-duplicates ack-before-write commits-at-stop store-in-memory answers-in-memory keeps-only-last
    empties-store-at-start reloads-as-latin1 viewer-in-memory seen-in-memory forgets-attempts
    store-cleared-at-stop seen-before-stored key-is-artifact key-is-viewer key-is-view key-is-epoch
    key-lacks-artifact key-is-content
"""


@contextmanager
def running(*command: str) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            yield child
        finally:
            child.kill()


@contextmanager
def suite_command(name: str) -> Iterator[list[str]]:
    if name == "provider":
        with running("reference-provider", "--port", "0") as server:
            url = next(word for word in server.stdout.readline().split() if word.startswith("http"))
            keys = ["--key", "first-tenant", "--other-key", "second-tenant", "--bad-key", "bad-key"]
            yield ["provider-conformance", "--url", url, *keys, "--ask-phrase", "ask me", "--mutate"]
        return
    agent = next(Path(provider_connector.__file__).with_name("examples").glob("*agent.py"))
    yield {
        "mostra": ["mostra-conformance", "--host", HOST],
        "adapter": ["adapter-conformance", "--module", str(agent)],
        "connector": ["connector-conformance", "--connector", "provider-connector"],
    }[name]


def run(
    name: str,
    *flags: str,
    interrupt: tuple[float, int] | None = None,
    folder: str = "",
    env: dict | None = None,
) -> tuple[int, dict, list[str]]:
    """The exit code, the report, and whatever the run left behind."""
    with tempfile.TemporaryDirectory(dir="/tmp") as top, suite_command(name) as command:
        scratch = Path(top, folder)
        scratch.mkdir(exist_ok=True)
        env = os.environ | {"TMPDIR": str(scratch), MARKER: "1"} | (env or {})
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "cwd": scratch}
        with subprocess.Popen([*command, "--json", *flags], env=env, text=True, **pipes) as kit:
            if interrupt:
                # Until the run has a directory, it has started nothing and has nothing to report.
                while kit.poll() is None and not list(scratch.glob("mc-*")):
                    time.sleep(0.002)
                time.sleep(interrupt[0])
                kit.send_signal(interrupt[1])
            stdout, stderr = kit.communicate()
        left = [path.name for path in scratch.glob("mc-*")] + ["a traceback"] * ("Traceback" in stderr)
    for process in psutil.process_iter(["environ", "cmdline"]):
        if MARKER in (process.info["environ"] or {}):
            left.append(" ".join(process.info["cmdline"]))
    return kit.returncode, json.loads(stdout or "{}"), left


def statuses(report: dict) -> dict[str, str]:
    return {outcome["id"]: outcome["status"] for outcome in report.get("outcomes", [])}


def steady(name: str, rounds: int) -> Iterator[str]:
    """With every core busy, at the default number of jobs and at 32 in turn, no status changes."""
    expected = statuses(run(name)[1])
    with ExitStack() as busy:
        for _ in range(os.cpu_count() or 1):
            busy.enter_context(running(sys.executable, "-c", "while True: pass"))
        for number in range(rounds):
            code, report, left = run(name, *["--jobs", "32"] * (number % 2))
            changed = [item for item in report.get("outcomes", []) if item["status"] != expected[item["id"]]]
            if code or changed or left:
                reasons = [(item["id"], item["status"], item.get("reason")) for item in changed]
                yield f"round {number}: exit {code}, changed {reasons}, left {left}"


def interrupted(name: str, rounds: int) -> Iterator[str]:
    """A signal at a random moment gives a partial report without failures, and leaves nothing."""
    chance = random.Random(name)
    whole = run(name)[1]
    for _ in range(rounds):
        moment = (
            chance.uniform(0, 0.8 * whole["durationMs"] / 1000),
            chance.choice([signal.SIGINT, signal.SIGTERM]),
        )
        code, report, left = run(name, interrupt=moment)
        found = statuses(report)
        # A run may end before its signal comes.
        sound = report and (code == 130 if report["interrupted"] else report["ok"])
        if not sound or left or "failed" in found.values() or list(found) != list(statuses(whole)):
            yield f"{moment}: exit {code}, {[id for id in found if found[id] == 'failed']}, left {left}"


def awkward(name: str) -> Iterator[str]:
    """Awkward directories and an ASCII locale change no status."""
    expected = statuses(run(name)[1])
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for folder, env in (("long" * 50, {}), ("naïve café", {}), ("naïve café", ascii_only)):
        code, report, left = run(name, folder=folder, env=env)
        if code or left or statuses(report) != expected:
            changed = statuses(report).items() - expected.items()
            yield f"{folder[:20]} {env}: exit {code}, changed {changed}, left {left}"


def exploring() -> Iterator[str]:
    """`explore` finds each durability and idempotency break in few steps, and nothing on a sound host."""
    with tempfile.TemporaryDirectory() as scratch:

        def explore(host: str, *flags: object) -> int:
            words = ["mostra-conformance", "explore", "--host", host, *map(str, flags)]
            return subprocess.run(words, capture_output=True).returncode

        for seed, name in enumerate(EXPLORED_BREAKS.split()):
            file, began = Path(scratch, name), time.monotonic()
            explore(f"{HOST} --break {name}", "--seed", seed, "--save", file)
            steps = len(json.loads(file.read_bytes())["steps"]) if file.exists() else 0
            print(f"  {name}: {steps} steps, {time.monotonic() - began:.0f} s with shrinking", flush=True)
            if not 1 <= steps <= 8:
                yield f"{name} was not found, or not shrunk"
        subprocess.run(["mostra-conformance", "init", scratch, "--lang", "node"], capture_output=True)
        for host in (HOST, f"node {scratch}/shim.mjs"):
            for seed in range(10):
                if explore(host, "--instance", "embedded", "--seed", seed, "--seconds", 10):
                    yield f"seed {seed} finds something on {host}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help="such as steady-mostra; by default, all")
    parser.add_argument("--rounds", type=int, default=30)
    arguments = parser.parse_args()
    parts = {"exploring": exploring()}
    for name in ("mostra", "provider", "adapter", "connector"):
        parts[f"steady-{name}"] = steady(name, arguments.rounds)
        parts[f"interrupted-{name}"] = interrupted(name, arguments.rounds)
        parts[f"awkward-{name}"] = awkward(name)
    faults = 0
    for part in arguments.parts or parts:
        before = faults
        for fault in parts[part]:
            faults += 1
            print(f"{part}: {fault}", flush=True)
        print(f"{part}: {faults - before} faults", flush=True)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
