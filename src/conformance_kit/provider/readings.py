"""Recordings of what the turns left behind, of a scratch agent's life, and of another tenant's view."""

from __future__ import annotations

import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from conformance_kit.engine.failures import Failed, Skipped
from conformance_kit.engine.values import same
from conformance_kit.provider import calls, turns
from conformance_kit.provider.calls import chosen_agents, together
from conformance_kit.provider.evidence import Exchange, Key, Turn
from conformance_kit.provider.judging import evidence
from conformance_kit.provider.protocol import Json

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

#: A walk's `limit` is chosen to need about this many pages, and it gives up at the second number.
PAGES_WANTED = 6
MAX_PAGES = 40
LARGEST_PAGE = 200
#: It also gives up at this many bytes, and at the run's time limit.
MAX_WALK_BYTES = 8 * 2**20
#: How many agents, beside those that were sent turns, are searched for what should not be there.
BYSTANDERS = 3


@dataclass
class Reading:
    agent: str
    turns: list[Turn]
    whole: Exchange
    limit: int
    #: Newest first.
    pages: list[Exchange]
    #: The walk stopped at a limit of the kit's.
    gave_up: bool
    #: A window that holds exactly the whole transcript.
    exact: Exchange | None
    #: The newest events were the same before the whole was read and after the last page.
    steady: bool


@evidence("reading", "transcript.pages")
async def reading(session: Session, agent: str) -> Reading:
    async def history(**params: object) -> Exchange:
        return await session.call("agent.history", {"agentId": agent, **params})

    played = [turn for turn in await turns.all_turns() if turn.agent == agent]
    before, whole = await history(limit=20), await session.whole_history(agent)
    size = len(whole.events)
    limit = min(max(2, math.ceil(size / PAGES_WANTED)), LARGEST_PAGE)
    pages = [await history(limit=limit)]
    cursors = set()
    deadline = time.monotonic() + session.run.settings.timeout

    def spent() -> bool:
        size = sum(page.size for page in pages)
        return len(pages) >= MAX_PAGES or size > MAX_WALK_BYTES or time.monotonic() > deadline

    while not (gave_up := spent()) and len(pages[-1].events) <= limit:
        cursor = pages[-1].result.get("nextBefore")
        if not isinstance(cursor, str) or cursor in cursors:
            break
        cursors.add(cursor)
        pages.append(await history(limit=limit, before=cursor))
    exact = await history(limit=size) if 0 < size <= 1000 and not whole.partial else None
    steady = same(before.events, (await history(limit=20)).events)
    return Reading(agent, played, whole, limit, pages, gave_up, exact, steady)


@evidence("readings", "")
async def readings(session: Session) -> list[Reading]:
    await turns.all_turns()
    return await together(*(partial(reading, agent) for agent in await chosen_agents(session)))


async def _bystanders(session: Session) -> list[str]:
    await turns.all_turns()
    chosen = await chosen_agents(session)
    return [id for id in (await calls.listing()).agent_ids if id not in chosen][:BYSTANDERS]


@evidence("other-histories", "transcript.per-agent")
async def other_histories(session: Session) -> list[Exchange]:
    """The newest events of agents that were sent nothing."""
    windows = [{"agentId": id, "limit": turns.RECENT} for id in await _bystanders(session)]
    return await together(*(partial(session.call, "agent.history", window) for window in windows))


@evidence("final-recaps", "summary.per-agent")
async def final_recaps(session: Session) -> list[Exchange]:
    ids = await chosen_agents(session) + await _bystanders(session)
    return await together(*(partial(session.call, "agent.recap", {"agentId": id}) for id in ids))


async def other_tenant() -> Exchange:
    theirs = await calls.listing_as("--other-key")
    if not theirs.succeeded:
        raise Failed(
            "--other-key to be a valid credential",
            f"{theirs}: {theirs.answer}",
            check="other-key-accepted",
            likely="a key that is refused shows nothing about tenants",
            cause="harness",
        )
    return theirs


@evidence("outsider", "tenant-isolation auth.tenant-recap")
async def outsider(session: Session, method: str) -> list[Exchange]:
    """What the other tenant reads under the ids of our agents and of its own, after our turns."""
    theirs = (await calls.listing_as("--other-key")).agent_ids[:BYSTANDERS]
    await (turns.greeting() if method == "agent.history" else turns.all_turns())
    ids = dict.fromkeys([*await chosen_agents(session), *theirs])
    if method == "agent.history":
        return await together(*(partial(session.whole_history, id, "--other-key") for id in ids))
    return await together(*(partial(session.call, method, {"agentId": id}, "--other-key") for id in ids))


@dataclass
class Life:
    """A scratch agent from its creation on. It stops at a step that leaves nothing to go on with."""

    name: str
    new_name: str
    id: str | None = None
    steps: dict[str, Exchange] = field(default_factory=dict)


@evidence("scratch-agent", "agents.create agents.rename agents.delete")
async def scratch_life(session: Session) -> Life:
    if not session.options.mutate:
        raise Skipped("environment", "--mutate was not given")
    life = Life(session.scratch_name, f"{session.scratch_name}-renamed")

    async def step(name: str, method: str, params: Json, key: Key = "--key") -> Exchange:
        life.steps[name] = await session.call(method, params, key)
        return life.steps[name]

    existing = (await calls.listing()).agent_ids + (await step("before", "agent.list", {})).agent_ids
    params = {"name": life.name, "description": "Made by a test run, which deletes it again."}
    life.steps["create"], life.id = await session.create(params, "--key", existing)
    if life.id is None:
        return life
    agent = {"agentId": life.id}
    if life.id not in (await step("created", "agent.list", {})).agent_ids:
        return life
    await step("history", "agent.history", agent)
    await step("recap", "agent.recap", agent)
    if session.options.other_key:
        theirs = await step("their-list", "agent.list", {}, "--other-key")
        # If the other tenant has an agent with this id, it may be a real one of its own.
        if theirs.succeeded and life.id not in theirs.agent_ids:
            await step("their-rename", "agent.rename", agent | {"name": f"{life.name}-taken"}, "--other-key")
            await step("their-delete", "agent.delete", agent, "--other-key")
            if life.id not in (await step("after-theirs", "agent.list", {})).agent_ids:
                return life
    await step("rename", "agent.rename", agent | {"name": life.new_name})
    await step("renamed", "agent.list", {})
    life.steps["delete"] = await session.delete(life.id)
    await step("deleted", "agent.list", {})
    await step("deleted-history", "agent.history", agent)
    return life


@evidence("everything", "")
async def all_exchanges(session: Session) -> list[Exchange]:
    """Makes every recording that the flags allow, and gives every exchange of the repetition."""
    await calls.listing()
    keys: tuple[Key, ...] = "--key", "--bad-key", "no key"
    reads = "agent.history", "agent.recap"
    await together(
        turns.late_cancel,
        readings,
        scratch_life,
        calls.second_listing,
        calls.unknown_method,
        calls.padded_listing,
        calls.idle_cancel,
        calls.variations,
        calls.incomplete_calls,
        *(partial(calls.every_method, key) for key in keys),
        other_histories,
        final_recaps,
        *(partial(outsider, method) for method in reads),
    )
    # A gateway's 429 that was waited out says nothing of the provider.
    return [
        exchange
        for exchange in session.client.log
        if exchange.status != 429 or exchange.code == "rate_limited"
    ]
