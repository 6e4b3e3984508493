"""Which jobs a connector takes, and when."""

from __future__ import annotations

from itertools import accumulate
from typing import TYPE_CHECKING

from conformance_kit.connector.stage.calls import Answer, Call
from conformance_kit.connector.stage.moves import HOLD
from conformance_kit.engine.checks import expect, require
from conformance_kit.engine.suite import scenario

if TYPE_CHECKING:
    from conformance_kit.connector.stage.agent import Job
    from conformance_kit.connector.stage.stage import Bench, Stage


@scenario("connector.exact-intent", covers="C11", catches="trust-hash any-provider")
async def exact_intent(bench: Bench) -> None:
    """It neither accepts nor declines an intent that does not match its hash, or that is for another
    provider, network or resource."""
    async with bench.stage() as stage:
        altered = stage.listing("altered")
        altered["intent"]["input"]["label"] = "altered after it was hashed"
        forgeries = {
            "altered-input": altered,
            "other-provider": stage.listing("misaddressed", provider=stage.requester.address),
            "other-network": stage.listing("foreign", networkId="another-network"),
            "other-resource": stage.listing("stray", resourceAddress="another.example.thesio"),
            "other-job-id": stage.listing("misnamed") | {"jobId": "job_" + "0" * 32},
        }
        unlisted = list(forgeries.values())

        async def list_a_forgery(call: Call) -> Answer:
            if not unlisted:
                return await stage.gateway.forward(call)
            return Answer({"result": {"items": [unlisted.pop(0)], "now": stage.inbox.now()}})

        stage.gateway.script("inbox/poll", list_a_forgery)
        await stage.start()
        await stage.serves_next_job()
        for name, item in forgeries.items():
            signed = [
                call.method
                for call in stage.gateway.seen("intent/accept intent/decline")
                if call.params.get("jobId") == item["jobId"]
                or call.params.get("intentHash") == item["intentHash"]
            ]
            likely = "the intent is taken on trust, not hashed and compared with the configuration"
            expect(f"{name}-unsigned", signed, equals=[], what="signed requests", likely=likely)


@scenario("connector.drift", covers="C2", catches="copy-schema-hash")
async def drift(bench: Bench) -> None:
    """Once the manifest's schemas are no longer the adapter's, it declines, and no funds lock."""
    async with bench.stage() as stage:
        await stage.start()
        await stage.completes("served-before-drift", await stage.submit("before"))
        # Every input and output is still valid, so only the hash can tell.
        await stage.publish(outputSchema=stage.manifest["outputSchema"] | {"title": "Edited"})
        job = await stage.submit("drifted")
        likely = "the adapter's schemaHash is not compared with that of each intent"
        await stage.ends("declined", job, "declined (schema_drift)", likely=likely)
        await stage.expect_ledger("no-lock", job)


@scenario("connector.readiness", covers="C12", catches="health-once lease-unready")
async def readiness(bench: Bench) -> None:
    """When health fails during a poll, it accepts, declines and leases nothing until health recovers."""
    async with bench.stage() as stage:
        listed: list[Job] = []

        async def fall_ill(call: Call, answer: Answer) -> Answer:
            """The first time that a job is listed, it is in the state that its label names."""
            for item in answer.result.get("items", []):
                if (job := stage.agent.jobs[item["intent"]["input"]["label"]]) not in listed:
                    stage.agent.ready, stage.agent.times_not_ready = False, 0
                    listed.append(job)
                    if job.label == "funded":
                        await stage.accept_elsewhere(item)
                    return answer.edited(items=[item | {"state": job.label}])
            return answer

        stage.gateway.edit("inbox/poll", fall_ill)
        await stage.start()
        for state in "offered", "funded":
            await _waits_for_health(stage, state)


async def _waits_for_health(stage: Stage, state: str) -> None:
    agent, gateway = stage.agent, stage.gateway
    job = await stage.submit(state)
    await stage.until(f"{state}-listed", lambda: not agent.ready, "a poll that lists the job")

    def steps() -> list[str]:
        return [call.method for call in gateway.seen("intent/accept intent/decline job/lease", job)]

    # By its third probe, it has had the answer to the first for long enough to act on it.
    await stage.until(
        f"{state}-probed", lambda: agent.times_not_ready >= 3 or steps(), "more calls of health"
    )
    likely = "health is not asked again between the poll and this step"
    expect(f"{state}-waits", steps(), equals=[], what="requests while not ready", likely=likely)
    agent.ready = True
    await stage.completes(f"{state}-recovers", job)


@scenario("connector.decline", covers="C2", catches="accept-first")
async def decline(bench: Bench) -> None:
    """When canAccept says no, it sends a signed decline, and no funds lock."""
    async with bench.stage() as stage:
        job = await stage.submit("unwanted", acceptable=False)
        await stage.start()
        await stage.until("decided", lambda: job.state != "offered", "a decline")
        likely = "it accepts before it has the answer of canAccept"
        await stage.expect_ledger("no-lock", job, likely=likely)
        expect("declined", job.outcome, equals="declined (not_accepted)", what="the job")
        intent = job.intent | {"jobId": job.id}
        shown = [{name: preview.get(name) for name in intent} for preview in job.previews[:1]]
        expect("intent-shown", shown, equals=[intent], what="what canAccept was given")
        await stage.serves_next_job()
        expect("never-run", len(job.runs), equals=0, what="calls of execute")


@scenario("connector.funded-first", covers="C13", catches="run-on-accept")
async def funded_first(bench: Bench) -> None:
    """When the requester cannot pay, execute never runs."""
    async with bench.stage(funded=False) as stage:
        job = await stage.submit("unfunded")
        await stage.start()
        await stage.ends("unfunded", job, "failed (unfunded)")
        await stage.fund()
        await stage.serves_next_job()
        likely = "the state in the reply to intent/accept is not read"
        expect("never-run", len(job.runs), equals=0, what="calls of execute", likely=likely)


@scenario("connector.capacity", covers="C12", catches="greedy")
async def capacity(bench: Bench) -> None:
    """With more jobs than slots, it never has more accepted and unfinished jobs than slots."""
    slots = 2
    async with bench.stage() as stage:
        jobs = [await stage.submit(f"queued {number}", HOLD) for number in range(1, 6)]
        await stage.start({"CONNECTOR_CONCURRENCY": str(slots)})
        while waiting := [job for job in jobs if not job.final]:
            running = await stage.all_running("slots-filled", waiting, min(slots, len(waiting)))
            running[0].runs[0].finish()
            await stage.completes("completed", running[0])
        most = max(accumulate(1 if entry["kind"] == "lock" else -1 for entry in await stage.ledger()))
        require(
            "within-slots",
            most <= slots,
            f"funds locked for at most {slots} jobs at once",
            f"for {most}",
            likely="it accepts jobs for which it has no free slot",
        )
