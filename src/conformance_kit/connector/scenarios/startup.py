"""A connector's start, and a job's plain path through it."""

from __future__ import annotations

import shutil
from typing import TYPE_CHECKING

from conformance_kit.connector.stage.moves import Kind
from conformance_kit.engine.checks import expect, require
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.suite import scenario

if TYPE_CHECKING:
    from conformance_kit.connector.stage.agent import Job
    from conformance_kit.connector.stage.stage import Bench, Stage


@scenario("connector.config", catches="guess-config")
async def config(bench: Bench) -> None:
    """Given both adapters, neither, or a malformed key, it exits with 2 before any request."""
    async with bench.stage() as stage:
        mistakes: dict[str, dict[str, str | None]] = {
            "both-adapters": {**stage.agent.variables("python")},
            "no-adapter": dict.fromkeys(stage.agent.variables("command")),
            "malformed-key": {"THESIO_PROVIDER_PRIVATE_KEY": stage.key[:-2]},
        }
        for mistake, variables in mistakes.items():
            connector = await stage.launch(variables)
            requests = [call.method for call in stage.gateway.calls]
            expect(f"{mistake}-no-request", requests, equals=[], what="requests")
            expect(f"{mistake}-exit", connector.child.returncode, equals=2, what="exit status")


@scenario("connector.discover", covers="C11", catches="skip-discovery")
async def discover(bench: Bench) -> None:
    """Shown an unknown protocol, another URL or a network that is no testnet, it signs nothing and exits
    with 1."""
    async with bench.stage() as stage:
        await _refuses(stage, "unknown-protocol", protocols=["ref-inbox/999"])
        await _refuses(stage, "other-url", url=f"{stage.gateway.url}/elsewhere")
        await _refuses(stage, "no-testnet", testnet=False)


async def _refuses(stage: Stage, flaw: str, **members: object) -> None:
    def signed() -> list[str]:
        return [call.method for call in stage.gateway.calls if "signature" in call.params]

    stage.gateway.discovery = members
    before = len(stage.gateway.seen("gateway/discover"))
    child = (await stage.launch()).child
    await stage.until(f"{flaw}-stops", lambda: child.returncode is not None or signed(), "an exit")
    expect(f"{flaw}-nothing-signed", signed(), equals=[], what="signed requests")
    asked = len(stage.gateway.seen("gateway/discover")) > before
    require(f"{flaw}-discovered", asked, "a call of gateway/discover", f"it {child.describe_exit()} first")
    expect(f"{flaw}-exit", child.returncode, equals=1, what="exit status")


@scenario("connector.lifecycle", covers="C13", catches="new-jobs-only")
async def lifecycle(bench: Bench) -> None:
    """Jobs submitted before and after its start are run once, under a lease, and paid, through each kind
    of adapter."""
    kinds: tuple[Kind, ...] = ("command", "python", "javascript")
    for kind in kinds:
        if kind == "javascript" and not shutil.which("node"):
            raise Skipped(
                "environment", "commands and Python modules work, but JavaScript needs node on PATH"
            )
        async with bench.stage(kind) as stage:
            early = await stage.submit("early")
            await stage.start()
            await _served(stage, early, f"{kind}-early")
            await _served(stage, await stage.submit("late"), f"{kind}-late")


async def _served(stage: Stage, job: Job, name: str) -> None:
    await stage.completes(f"{name}-completed", job)
    expect(f"{name}-output", job.status.get("output"), equals=job.output, what="output")
    expect(f"{name}-one-run", len(job.runs), equals=1, what="calls of execute")
    run = job.runs[0]
    leased = any(call.result and call.answered_at < run.at for call in stage.gateway.seen("job/lease", job))
    require(f"{name}-leased-first", leased, "a lease before execute", "execute came first")
    members = {name: job.intent[name] for name in ("input", "resourceAddress", "deadline")}
    members |= {"jobId": job.id, "intentHash": job.status["intentHash"], "attempt": 1}
    expect(f"{name}-job", {name: run.given.get(name) for name in members}, equals=members, what="the job")
    await stage.expect_ledger(f"{name}-paid", job, "lock", "release")
