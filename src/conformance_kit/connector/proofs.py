"""The breaks of both suites. Their code is in `provider_connector.faults`, which runs only as a process."""

import json
import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio

from conformance_kit.connector.options import AdapterOptions, ConnectorOptions
from conformance_kit.engine.suite import Break, Launch, Proof

MODULE_BREAKS = {
    "missing-member": "It has no output schema.",
    "remote-ref": "Its input schema refers to a remote document.",
    "bad-sample": "Its sample output breaks the output schema.",
    "drift": "Its input schema has one more required field than the manifest's.",
    "health-hangs": "health never returns.",
    "health-bare-bool": "health returns true, not an object.",
    "accept-bare-bool": "canAccept returns true, not an object.",
    "accept-does-work": "canAccept causes the job's side effect.",
    "wrong-output": "The output is wrapped in an envelope.",
    "nan-output": "The output holds NaN.",
    "fresh-result": "A repeat makes up a new output.",
    "key-by-attempt": "It remembers jobs by id and attempt.",
    "memory-only": "It remembers jobs in memory only.",
    "check-then-act": "It takes no lock between looking a job up and running it.",
    "double-effect": "A repeat returns the first output, but causes the side effect again.",
    "key-by-input": "It remembers jobs by their input.",
    "ignore-abort": "It works on after an abort.",
    "stale-lock": "Its lock is a file that outlives a killed process.",
    "embedded-key": "Its source assigns a key to THESIO_PROVIDER_PRIVATE_KEY.",
}
COMMAND_BREAKS = {"log-to-stdout": "The command prints its progress to stdout."}

CONNECTOR_BREAKS = {
    "guess-config": "Given both kinds of adapter, it picks the command.",
    "skip-discovery": "It signs in whatever the gateway says of itself.",
    "new-jobs-only": "It passes over jobs that were submitted before it started.",
    "trust-hash": "It signs the hash that the gateway lists, unchecked.",
    "any-provider": "It signs for an intent that names another provider.",
    "copy-schema-hash": "It takes the schema hash from the intent, not from its adapter.",
    "health-once": "It asks for the agent's health only once.",
    "lease-unready": "It leases a funded job without asking for the agent's health.",
    "accept-first": "It accepts before it asks canAccept.",
    "run-on-accept": "It runs a job that was accepted but not funded.",
    "greedy": "It takes more jobs than it has slots.",
    "no-heartbeat": "It sends no heartbeats.",
    "ignore-cancel": "It does not read cancelRequested.",
    "kill-parent-only": "It signals the agent's process, not its group.",
    "zombie": "It lets the agent run on without a lease.",
    "no-lease-clock": "Its lease ends only when the gateway says so.",
    "new-claim-id": "Each retry of job/lease has a new claimId.",
    "rerun-on-retry": "It runs the job again before it repeats job/complete.",
    "offered-only": "It passes over jobs that are polled as funded.",
    "new-job-id": "It gives the agent a new jobId for each attempt.",
    "run-without-lease": "It runs a job whose lease was refused.",
    "no-reauth": "It signs in only once.",
    "hot-retry": "It retries without waiting.",
    "ignore-retry-after": "It backs off, but retries BUSY at once.",
    "exit-on-error": "It exits when the gateway fails.",
    "forward-anything": "It sends the agent's output unchecked.",
    "die-with-agent": "It exits when the agent crashes.",
    "drop-on-term": "It aborts every job as soon as it is told to stop.",
    "leak-env": "The agent inherits the key's variable.",
    "log-key": "It logs its configuration, key included.",
    "open-port": "It listens on a port.",
    "leave-file": "It saves its state in a file as it stops.",
}

#: Few breaks show as a wait that never ends, so the proofs can afford a busy machine's patience.
PATIENCE = 15


@asynccontextmanager
async def agent(name: str, *, as_command: bool = False) -> AsyncIterator[AdapterOptions]:
    with TemporaryDirectory(prefix="mc-agent-") as directory:
        await anyio.run_process([sys.executable, "-m", "provider_connector.faults.agents", name, directory])
        source, manifest = f"{directory}/agent.py", Path(directory, "manifest.json")
        if as_command:
            contract, arguments = f"{directory}/contract.json", json.dumps([source])
            yield AdapterOptions(
                command=sys.executable, contract=contract, args_json=arguments, isolated=True
            )
        else:
            yield AdapterOptions(module=source, manifest=manifest, isolated=True)


def adapter_proof() -> Proof[AdapterOptions]:
    command = partial(agent, as_command=True)
    sound_command = partial(command, "sound")
    breaks = [Break(name, text, partial(agent, name)) for name, text in MODULE_BREAKS.items()]
    breaks += [
        Break(name, text, partial(command, name), sound_command) for name, text in COMMAND_BREAKS.items()
    ]
    return Proof(partial(agent, "sound"), breaks, PATIENCE)


def _connector(*arguments: str) -> Launch[ConnectorOptions]:
    return lambda: nullcontext(ConnectorOptions(shlex.join([sys.executable, "-m", *arguments])))


def connector_proof() -> Proof[ConnectorOptions]:
    faulty = partial(_connector, "provider_connector.faults.connectors")
    breaks = [Break(name, text, faulty(name)) for name, text in CONNECTOR_BREAKS.items()]
    return Proof(_connector("provider_connector"), breaks, PATIENCE)
