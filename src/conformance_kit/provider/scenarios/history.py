"""What history holds after all of the run's turns."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance_kit.engine.checks import expect, require
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.values import same, show
from conformance_kit.provider import readings, turns
from conformance_kit.provider.evidence import Exchange, brief
from conformance_kit.provider.judging import (
    holds,
    judge_each,
    result_of,
    rule,
    same_events,
)
from conformance_kit.provider.protocol import (
    Json,
)
from conformance_kit.provider.transcripts import (
    SHARED,
    align,
    holds_in_order,
    mentions,
    output,
    overlap,
    stored,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

BASICS = "history history-matches-stream"


def _whole(reading: readings.Reading) -> Exchange:
    listed = isinstance(reading.whole.result.get("events"), list)
    holds("answered", listed, "a result with an array `events`", reading.whole)
    return reading.whole


@rule("transcript.complete", "P47", catches="history-capped-silently", yields_to=BASICS)
async def complete(session: Session) -> None:
    """Without `limit`, history is whole or says `truncated: true`."""
    greeting = await turns.greeting()
    for reading in await readings.readings():
        whole = _whole(reading)
        if "limit" in whole.params:
            continue  # It was too long to read whole.
        admitted = whole.partial
        if reading.agent == greeting.turn.agent and mentions(greeting.history, greeting.turn.marker):
            kept = admitted or mentions(whole, greeting.turn.marker)
            holds("first-turn-kept", kept, "this run's first turn, or truncated: true", whole)
        paged, at_once = _joined(reading), stored(whole.events)
        more = bool(at_once) and len(paged) > len(at_once) and same(*overlap(at_once, paged))
        ended = "nextBefore" not in reading.pages[-1].result
        holds(
            "all-events",
            admitted or not (more and ended and reading.steady),
            "all that the pages hold",
            whole,
        )


@rule(
    "transcript.user-messages",
    "P40",
    catches="user-messages-not-stored user-messages-stored-twice answer-not-stored user-text-mangled",
    yields_to=f"{BASICS} transcript.complete",
)
async def user_messages(session: Session) -> None:
    """History has each of the user's messages as a `user_message`, unchanged and in order."""
    for reading in await readings.readings():
        aligned = align(reading.turns, _whole(reading))
        for turn in aligned.missing:
            expected = f"a user_message with {show(turn.text)}, after those of the earlier turns"
            holds("present", False, expected, reading.whole)
        texts = [str(event.get("text")) for event in reading.whole.of_kind("user_message")]
        for turn, entry in aligned.found:
            copies = sum(turn.marker in text for text in texts) if turn.marker else 1
            require("once", copies == 1, f"one user_message for {turn}", f"{copies} of them")
            # A provider may note an attachment in the text.
            if turn.name != "attachment":
                expect("unchanged", str(entry.text).strip(), equals=turn.text.strip(), what=str(turn))


@rule(
    "transcript.events",
    "P42 P43",
    catches="resumed-output-not-stored second-agent-history-differs cancelled-output-not-stored",
    yields_to=f"{BASICS} transcript.complete transcript.user-messages transcript.per-agent stream.frames",
)
async def events(session: Session) -> None:
    """History holds what every turn streamed, with its kinds, order, ids and fields."""
    crowded = False
    for reading in await readings.readings():
        aligned = align(reading.turns, _whole(reading))
        for turn, entry in aligned.found:
            said, kept = output(turn.send.events), output(entry.events)
            if "turn_cancelled" in turn.send.terminals:
                # What was produced as the cancel landed may be stored without having been sent.
                kept = kept[: len(said)]
                if kept and str(kept[-1].get("text")).startswith(str(said[-1].get("text"))):
                    kept[-1] = kept[-1] | {key: said[-1][key] for key in said[-1].keys() & {"text"}}
            if not turn.ended_well:
                continue
            if not same(said, kept):
                if aligned.shared and holds_in_order(reading.whole, turn):
                    crowded = True
                    continue
                turn.record()
            same_events("same-events", kept, said, f"history to hold what {turn} streamed")
    if crowded:
        raise Skipped("inconclusive", SHARED)


@rule(
    "transcript.shapes",
    "P3 P27",
    catches="user-message-without-text",
    yields_to=f"{BASICS} tool-pairing stream.events transcript.events",
)
async def shapes(session: Session) -> None:
    """Every event in history of a known kind has its published members."""
    from conformance_kit.provider.wire import flaw_in_event

    def judge(reply: Exchange) -> None:
        flaws = ((event, flaw) for event in reply.events if (flaw := flaw_in_event(event)))
        found = next((f"{reply}: {flaw}: {brief(event)}" for event, flaw in flaws), None)
        require("shape", not found, "the published shape of an event", found)

    await judge_each([it for it in await readings.all_exchanges() if it.body and it.events], judge)


@rule(
    "transcript.per-agent", "P41", catches="one-transcript-for-all", yields_to="agent-list agents.ids history"
)
async def per_agent(session: Session) -> None:
    """No agent's history holds another's turns."""
    histories = [reading.whole for reading in await readings.readings()]
    if not any(mentions(history, turn.marker) for history in histories for turn in session.turns):
        raise Skipped("inconclusive", "no marker is in any history, so its absence shows nothing")
    histories += await readings.other_histories()
    if len(histories) < 2:
        raise Skipped("inconclusive", "the provider lists only one agent")
    for history in histories:
        result_of(history)
        for turn in session.turns:
            if turn.agent != history.params["agentId"]:
                holds("separate", not mentions(history, turn.marker), f"no trace of {turn}", history)


def _joined(reading: readings.Reading) -> list[Json]:
    return stored(event for page in reversed(reading.pages) for event in page.events)


@rule(
    "transcript.pages",
    "P44 P45 P46",
    catches="pages-overlap pages-leave-a-gap cursor-never-ends page-newest-first limit-off-by-one",
    yields_to=f"{BASICS} history-paging transcript.complete",
)
async def pages(session: Session) -> None:
    """The pages add up to the whole history, with no gap or overlap, and they end."""
    for reading in await readings.readings():
        whole, last = _whole(reading), reading.pages[-1]
        if not reading.steady:
            raise Skipped("inconclusive", SHARED)
        for page in reading.pages:
            result_of(page)
            holds("within-limit", len(page.events) <= reading.limit, f"{reading.limit} events at most", page)
        paged, at_once = _joined(reading), stored(whole.events)
        truncated = whole.partial
        if unfinished := isinstance(last.result.get("nextBefore"), str):
            # Only a provider with small pages of its own, or more history than it showed, may have more.
            further = reading.gave_up and any(it.events for it in reading.pages[-10:])
            further &= truncated or sum(len(page.events) for page in reading.pages) < len(whole.events)
            expected = f"no nextBefore after {len(reading.pages)} pages, for {len(whole.events)} events"
            holds("ends", further, expected, last)
        seen, wanted = overlap(paged, at_once) if truncated or unfinished else (paged, at_once)
        what = f"pages of {reading.limit} that add up to the history of {reading.agent}"
        same_events("add-up", seen, wanted, what)


@rule(
    "transcript.last-page",
    "P46",
    catches="cursor-without-limit cursor-on-a-full-last-page",
    yields_to=f"{BASICS} history-paging transcript.complete transcript.pages",
)
async def last_page(session: Session) -> None:
    """`nextBefore` is left out on the oldest window, and whenever `limit` was not given."""
    for reading in await readings.readings():
        whole = _whole(reading)
        if "limit" in whole.params:
            continue  # It was too long to read whole.
        holds("without-limit", "nextBefore" not in whole.result, "no nextBefore without a limit", whole)
        if not reading.steady:
            continue
        exact = reading.exact
        if exact and same(exact.events, whole.events):
            holds("oldest-window", "nextBefore" not in exact.result, "no nextBefore: nothing is older", exact)
