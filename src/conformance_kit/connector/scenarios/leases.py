"""How a connector keeps a lease, and what it does without one."""

from __future__ import annotations

import time
from itertools import pairwise
from typing import TYPE_CHECKING

from conformance_kit.connector.stage.calls import LOST, Answer, Call
from conformance_kit.connector.stage.moves import HOLD, LINGER, Kind
from conformance_kit.connector.timers import GRACE_MS, HEARTBEAT_MS, MARGIN_MS, SHORT_LEASE_MS, within
from conformance_kit.engine.checks import expect, require
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.suite import scenario

if TYPE_CHECKING:
    from conformance_kit.connector.stage.agent import Job, Run
    from conformance_kit.connector.stage.stage import Bench, Stage


@scenario("connector.heartbeat", covers="C14", catches="no-heartbeat")
async def heartbeat(bench: Bench) -> None:
    """A job whose agent blocks for three lease lengths takes one attempt."""
    async with bench.stage("python", lease_ms=SHORT_LEASE_MS) as stage:
        job = await stage.submit("slow", HOLD)
        await stage.start()
        run = await stage.running(job)

        def lost() -> bool:
            return run.gone or job.state == "funded" or job.status["attempt"] > 1

        await stage.until("leased", lambda: job.status["attempt"], "a lease")
        looks = [time.monotonic()]

        def over() -> bool:
            looks.append(time.monotonic())
            return lost() or 1000 * (looks[-1] - looks[0]) > 3 * SHORT_LEASE_MS

        await within(3 * SHORT_LEASE_MS, over)
        if lost() and _kit_was_late(
            looks, stage.gateway.seen("job/lease"), stage.gateway.seen("job/heartbeat")
        ):
            raise Skipped("inconclusive", "this machine is so busy that the kit answered heartbeats too late")
        require(
            "lease-kept",
            not lost(),
            f"a lease of {SHORT_LEASE_MS} ms to be renewed for as long as the agent works",
            f"the attempt ended after {len(stage.gateway.seen('job/heartbeat'))} heartbeats",
            likely="heartbeats are not sent every heartbeatMs, or the blocked agent holds them up",
        )
        run.finish()
        await stage.completes_at_first_attempt(job)


def _kit_was_late(looks: list[float], leases: list[Call], heartbeats: list[Call]) -> bool:
    """The connector's clock also runs while a request waits to be read, so half its patience is late."""

    def slowest_ms(calls: list[Call]) -> float:
        return 1000 * max(((call.answered_at or looks[-1]) - call.at for call in calls), default=0)

    stall_ms = 1000 * max((later - earlier for earlier, later in pairwise(looks)), default=0)
    if heartbeats and stall_ms + slowest_ms(heartbeats) > HEARTBEAT_MS / 2:
        return True
    return stall_ms + slowest_ms(leases) > SHORT_LEASE_MS / 2


@scenario("connector.cancel", covers="C14", catches="ignore-cancel kill-parent-only")
async def cancel(bench: Bench) -> None:
    """After a cancel, the agent and a child of it that ignores SIGTERM are gone in time, and the requester
    is refunded."""
    kinds: tuple[Kind, ...] = ("command", "python")
    for kind in kinds:
        async with bench.stage(kind) as stage:
            await _cancels(stage, kind)


async def _cancels(stage: Stage, kind: Kind) -> None:
    job = await stage.submit("cancelled", LINGER)
    await stage.start()
    run = await stage.running(job)
    await stage.until(f"{kind}-child-started", lambda: run.lingering, "the agent's child to start")
    await stage.requester.call("job/cancel", jobId=job.id)
    likely = "cancelRequested is not read, or SIGKILL does not reach the agent's whole process group"
    await _gone(f"{kind}-all-gone", run, HEARTBEAT_MS + GRACE_MS, "the cancel", likely)
    await stage.until(f"{kind}-reported", lambda: job.final, "a job/fail that ends the job")
    expect(f"{kind}-cancelled", job.state, equals="cancelled", what="the job")
    codes = [call.params.get("code") for call in stage.gateway.seen("job/fail", job)]
    expect(f"{kind}-aborted", codes[:1], equals=["aborted"], what="the code of job/fail")
    await stage.expect_ledger(f"{kind}-refunded", job, "lock", "refund")


async def _gone(check: str, run: Run, limit_ms: int, event: str, likely: str) -> None:
    require(
        check,
        await within(limit_ms + MARGIN_MS, lambda: run.gone),
        f"the agent and its children to be gone within {limit_ms} ms of {event}",
        f"one still running {MARGIN_MS} ms after that",
        likely=likely,
    )


@scenario("connector.fencing", covers="C14", catches="zombie no-lease-clock")
async def fencing(bench: Bench) -> None:
    """When its lease is revoked, or the gateway is silent past the lease's end, it stops the agent and
    reports nothing."""
    async with bench.stage() as stage:
        job = await stage.submit("revoked", HOLD)
        await stage.start()
        run = await stage.running(job)
        await stage.end_lease(job)
        likely = "LEASE_LOST in the reply to a heartbeat does not abort the agent"
        await _gone("revoked-agent-stopped", run, HEARTBEAT_MS + GRACE_MS, "the lease's end", likely)
        await _reports_nothing(stage, job, "revoked")

    async with bench.stage(lease_ms=SHORT_LEASE_MS) as stage:
        job = await stage.submit("cut off", HOLD)
        await stage.start()
        run = await stage.running(job)
        with stage.gateway.withholding():
            likely = "the lease is not timed on the connector's own clock"
            await _gone("silent-agent-stopped", run, SHORT_LEASE_MS + GRACE_MS, "the last reply", likely)
            await stage.until("lease-lapsed", lambda: job.state == "funded", "the lease to lapse")
        await _reports_nothing(stage, job, "silent")


async def _reports_nothing(stage: Stage, job: Job, name: str) -> None:
    await stage.completes(f"{name}-next-attempt", job)
    stale = job.runs[0].given.get("attempt")
    reports = stage.gateway.seen("job/complete job/fail", job)
    late = [call.method for call in reports if call.params.get("fence") == stale]
    expect(f"{name}-nothing-reported", late, equals=[], what="reports under the lost lease")


@scenario("connector.lost-reply", covers="C13", catches="new-claim-id rerun-on-retry")
async def lost_reply(bench: Bench) -> None:
    """When the replies to accept, lease and complete are each lost once, the job runs once and is paid
    once."""
    async with bench.stage() as stage:
        gateway = stage.gateway

        async def lose_the_first(call: Call, answer: Answer) -> Answer:
            return LOST if call is gateway.seen(call.method)[0] else answer

        gateway.edit("intent/accept job/lease job/complete", lose_the_first)
        job = await stage.submit("unlucky")
        await stage.start()
        await stage.until("lease-repeated", lambda: len(gateway.seen("job/lease")) > 1, "a second job/lease")
        first, second, *_ = (call.params.get("claimId") for call in gateway.seen("job/lease"))
        likely = "a retry makes a new claimId, which the lease that was granted then shuts out"
        expect("same-claim", second, equals=first, what="claimId of the retry", likely=likely)
        await stage.completes("completed", job)
        await stage.serves_next_job()
        await stage.completes_at_first_attempt(job)


@scenario("connector.crash", covers="C15", catches="offered-only new-job-id")
async def crash(bench: Bench) -> None:
    """Killed after accept, mid-run and before complete, and restarted each time on an empty disk, it runs
    the same job again and is paid once."""
    async with bench.stage(empty_disk=True) as stage:
        gateway = stage.gateway
        job = await stage.submit("survivor", HOLD)

        with gateway.withholding("job/lease"):
            connector = await stage.start()
            await stage.until("accepted", lambda: job.state == "funded", "the job to be accepted")
            await connector.crash()

        connector = await stage.start()
        likely = "jobs that are polled as funded are passed over"
        await stage.until("resumed-after-accept", lambda: job.runs, "a call of execute", likely=likely)
        await connector.crash()
        await stage.end_lease(job)

        with gateway.withholding("job/complete"):
            connector = await stage.start()
            await stage.until("resumed-mid-run", lambda: gateway.seen("job/complete"), "a job/complete")
            await connector.crash()
        await stage.end_lease(job)

        await stage.start()
        await stage.completes("completed", job)
        expect(
            "same-job",
            [{name: run.given.get(name) for name in ("jobId", "attempt", "input")} for run in job.runs],
            equals=[{"jobId": job.id, "attempt": attempt, "input": job.input} for attempt in (1, 2, 3)],
            what="what execute was given",
        )
        await stage.expect_ledger("one-release", job, "lock", "release")


@scenario("connector.replicas", covers="C13", catches="run-without-lease")
async def replicas(bench: Bench) -> None:
    """With two connectors on one wallet and many jobs, each job runs once."""
    async with bench.stage() as stage:
        gateway = stage.gateway
        contested = await stage.submit("contested")
        await stage.accept_elsewhere(contested.status)
        jobs = [contested, *[await stage.submit(f"shared {number}") for number in range(1, 8)]]

        def rivals() -> set[str]:
            return {call.session for call in gateway.seen("job/lease") if call.session}

        # Neither gets the first lease until both have asked for it, so one of them must be refused.
        with gateway.withholding("job/lease", then_forward=True):
            await stage.start()
            await stage.start()
            await stage.until("both-claim", lambda: len(rivals()) > 1, "a job/lease from each connector")
        for job in jobs:
            await stage.completes("completed", job)
        # Each has one slot. When both are in these jobs, neither can still start an earlier one.
        last = [await stage.submit(f"last {number}", HOLD) for number in (1, 2)]
        await stage.until(
            "both-serve",
            lambda: sum(len(job.runs) for job in last) > 1,
            "each connector to run one of two further jobs",
        )
        runs = {job.label: len(job.runs) for job in jobs}
        likely = "execute runs although job/lease was refused"
        expect("each-once", runs, equals=dict.fromkeys(runs, 1), what="calls of execute", likely=likely)
