"""Edition 1: turns, history and recaps. Stricter readings of the same rules are in edition 2."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from conformance_kit.engine.checks import require, should
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.values import same
from conformance_kit.provider import calls, turns
from conformance_kit.provider.evidence import brief
from conformance_kit.provider.judging import (
    ends,
    has_terminal,
    holds,
    lost_events_hint,
    result_of,
    rule,
    same_events,
    streamed,
    terminates_once,
    turn_holds,
    unless_failing,
)
from conformance_kit.provider.protocol import (
    BARE,
    KINDS,
    OUTPUT,
    TOOL_KINDS,
    is_text,
    kind_of,
)
from conformance_kit.provider.transcripts import (
    SHARED,
    ends_with,
    holds_in_order,
    mentions,
    output,
    overlap,
    stored,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

original = partial(rule, edition=1)


@original("streams-sse", "P5 P21", catches="json-instead-of-sse empty-stream")
async def streams_sse(session: Session) -> None:
    """An accepted send is answered with an event stream."""
    turn = (await turns.greeting()).turn
    streamed(turn)
    turn_holds("has-events", turn.send.events, "at least one event", turn, lost_events_hint(turn))


@original(
    "terminal-frame",
    "P24 P25",
    catches="no-terminal two-terminals event-after-terminal held-open endless-stream enveloped-events",
    yields_to="streams-sse",
)
async def terminal_frame(session: Session) -> None:
    """A stream has exactly one terminal event, and ends with it."""
    turn = (await turns.greeting()).turn
    terminates_once(turn)
    ends(turn)


@original("cancel-supported", "P5 P35", catches="cancel-unsupported")
async def cancel_supported(session: Session) -> None:
    """`turn.cancel` succeeds for a turn that was never sent."""
    result_of(await calls.idle_cancel())


@original(
    "early-cancel",
    "P24 P36",
    catches="early-cancel-ignored early-cancel-without-terminal",
    yields_to="cancel-supported",
)
async def early_cancel(session: Session) -> None:
    """A turn that is cancelled before it is sent ends in `turn_cancelled`."""
    _, turn = await turns.cancelled_early()
    has_terminal(turn)
    turn_holds("cancelled", turn.send.terminals == ["turn_cancelled"], "turn_cancelled alone", turn)
    ends(turn)


@original(
    "input-required",
    "P24 P25 P38 P39",
    catches="question-without-prompt question-held-open resume-refused "
    "resume-asks-again resume-without-terminal",
)
async def input_required(session: Session) -> None:
    """A question pauses the turn, and a send with `resume` continues it."""
    asked, resumed = await turns.question()
    has_terminal(asked)
    likely = "--ask-phrase does not make this agent ask"
    turn_holds("asks", resumed, "the terminal turn_input_required", asked, likely)
    event = asked.send.of_kind("turn_input_required")[0]
    require("prompt", isinstance(event.get("prompt"), str) and event["prompt"], "a prompt", brief(event))
    ends(asked)
    if resumed:
        has_terminal(resumed)
        moved_on = resumed.send.terminals[0] != "turn_input_required"
        turn_holds("continues", moved_on, "the answer to move the turn on", resumed)
        ends(resumed)


@original("attachments", "P24 P33", catches="attachment-refused failure-without-terminal")
async def attachments(session: Session) -> None:
    """A turn with an attachment reaches a terminal. Whether the attachment was read needs a person's eye."""
    turn = await turns.attachment()
    has_terminal(turn)
    ends(turn)
    expected = "the image to be read, or the turn to fail and say why"
    should("read-or-refused", False, expected, f"it ended in {turn.send.terminals[0]}: check that by eye")


@original("history", "P5 P40", catches="history-unsupported history-html-page", yields_to="streams-sse")
async def history(session: Session) -> None:
    """`agent.history` gives an array of events."""
    reply = (await turns.greeting()).history
    holds("events", isinstance(reply.result.get("events"), list), "a result with an array `events`", reply)


@original(
    "history-matches-stream",
    "P42 P43",
    catches="history-differs history-newest-first history-always-empty tool-result-as-user-message",
    yields_to="streams-sse terminal-frame history",
)
async def history_matches_stream(session: Session) -> None:
    """History ends with the events that were just streamed."""
    greeting = await turns.greeting()
    said, kept = output(greeting.turn.send.events), stored(greeting.history.events)
    if not said:
        raise Skipped("inconclusive", "the turn had only events that history may leave out")
    if greeting.shared and not ends_with(greeting.history, greeting.turn):
        pushed_out = greeting.history.partial and not mentions(greeting.history, greeting.turn.marker)
        if pushed_out or holds_in_order(greeting.history, greeting.turn):
            raise Skipped("inconclusive", SHARED)
    if greeting.history.partial and 0 < len(kept) <= len(said):
        tail, expected = overlap(kept, said)
    else:
        tail, expected = kept[-len(said) :], said
    greeting.history.record()
    same_events("same-events", tail, expected, "history to end with the streamed events")


@original(
    "history-paging",
    "P44 P45",
    catches="limit-ignored no-cursor before-ignored",
    yields_to="history history-matches-stream",
)
async def history_paging(session: Session) -> None:
    """`limit` gives the newest window, and its cursor leads to an older one."""
    greeting = await turns.greeting()
    whole, newest = greeting.history.events, greeting.pages[0]
    if len(whole) < 2:
        raise Skipped("inconclusive", "the history has fewer than two events")
    holds("limited", len(newest.events) == 1, "one event for a limit of 1", newest)
    holds("cursor", greeting.pages[1:], "a string nextBefore, since older events remain", newest)
    older = greeting.pages[1]
    holds("older-page", older.events, "an event before the cursor", older)
    sent = [event for event in greeting.turn.send.events if kind_of(event) in OUTPUT]
    repeats = greeting.shared or any(
        len(events) > 1 and same(events[-1], events[-2]) for events in (whole, sent)
    )
    holds("moves-back", repeats or not same(older.events[0], newest.events[0]), "an older event", older)


@original("transcript-truncation", "P47", manual="only the provider knows its whole transcript")
async def transcript_truncation(session: Session) -> None:
    """A history that is not whole says `truncated: true`."""


@original("event-kinds", "P32", catches="misspelled-kind")
async def event_kinds(session: Session) -> None:
    """Events are of known kinds. A new kind is legal, but clients ignore it."""
    await turns.working_agent(session)
    sent = [(await turns.greeting()).turn, (await turns.cancelled_early())[1], await turns.attachment()]
    if session.options.ask_phrase:
        sent += filter(None, await turns.question())
    unknown = sorted({kind for turn in sent for kind in turn.send.kinds} - KINDS)
    should("known", not unknown, "only the 15 published kinds", brief(unknown))


@original("bare-text", "P31", catches="plain-turn-cut")
async def bare_text(session: Session) -> None:
    """Output may be an event with `text` and no `kind`."""
    turn = await turns.plain()
    holds("answered", turn.send.status, "an HTTP reply", turn.send)
    ends(turn)
    if not any(isinstance(event.get("text"), str) for event in turn.send.of_kind(BARE)):
        raise Skipped("inconclusive", "no event came without a kind, which is legal")


@original("tool-pairing", "P28 P30", catches="tool-events-without-id tool-id-reused")
async def tool_pairing(session: Session) -> None:
    """Tool events have a `toolId`, and no two calls of a turn share one."""
    send = (await turns.greeting()).turn.send
    if not send.of_kind(*TOOL_KINDS):
        await unless_failing("streams-sse")
        raise Skipped("inconclusive", "the turn used no tool")
    send.record()
    for event in send.of_kind(*TOOL_KINDS):
        require("has-id", isinstance(event.get("toolId"), str) and event["toolId"], "a toolId", brief(event))
    ids = [event["toolId"] for event in send.of_kind("tool_start")]
    require("distinct", len(set(ids)) == len(ids), "a toolId of its own for each call", brief(ids))


@original("recap", "P5 P48 P50 P52", catches="recap-unsupported recap-empty-string", yields_to="streams-sse")
async def recap(session: Session) -> None:
    """`agent.recap` gives no recap, or one that is not blank."""
    pull = (await turns.greeting()).turn.recap
    holds("answered", isinstance((pull.body or {}).get("result"), dict), "a result object", pull)
    if "recap" in pull.result:
        holds("not-blank", is_text(pull.result["recap"]), "recap to be absent or a string with text", pull)
        holds("text", isinstance(pull.result.get("text", ""), str), "text to be absent or a string", pull)
        should("turn-id", isinstance(pull.result.get("turnId"), str), "the recap's turnId", pull.answer)


@original("no-fabricated-stats", "P34", manual="a made-up figure looks like a measured one")
async def no_fabricated_stats(session: Session) -> None:
    """Counts, durations and times that were not measured are left out."""


@original("unknown-fields", "P6", catches="unknown-field-fatal")
async def unknown_fields(session: Session) -> None:
    """`agent.list` ignores params that it does not know."""
    result_of(await calls.padded_listing(), "ignored")


@original("rate-limiting", "", manual="provoking a rate limit would take a flood of requests")
async def rate_limiting(session: Session) -> None:
    """A caller who should wait gets `rate_limited`."""


@original("credential-not-logged", "P14", manual="the provider's logs cannot be seen from outside")
async def credential_not_logged(session: Session) -> None:
    """The credential is not logged or passed on."""
