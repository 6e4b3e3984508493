"""The rules that hold for every stream, and cancelling."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance_kit.engine.checks import expect, require, should
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.values import same
from conformance_kit.provider import calls, turns
from conformance_kit.provider.evidence import Exchange, Turn, brief
from conformance_kit.provider.judging import (
    ends,
    holds,
    judge_each,
    rule,
    streamed,
    terminates_once,
    turn_holds,
    unless_failing,
)
from conformance_kit.provider.protocol import (
    OUTPUT,
    TOOL_KINDS,
    is_text,
    kind_of,
    object_in,
)
from conformance_kit.provider.transcripts import (
    ends_with,
    mentions,
    output,
    overlap,
    stored,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

#: The scenarios that already require a turn to open, reach a terminal and end.
TURN_OWNERS = {
    "pre-cancelled": "early-cancel",
    "question": "input-required",
    "resumed": "input-required",
    "attachment": "attachments",
    "plain": "bare-text",
    "padded": "request.unknown-fields",
}
#: Events that come within this many seconds came at once.
BURST = 0.02
#: A turn that lasts this long after a cancel's reply was not just about to end.
CLEARLY_LATER = 0.025


def owner(turn: Turn) -> list[str]:
    return TURN_OWNERS.get(turn.name, "").split()


async def opened() -> list[Turn]:
    return [turn for turn in await turns.all_turns() if turn.send.stream]


@rule("stream.opens", "P21", catches="second-agent-answers-json stream-with-status-202")
async def opens(session: Session) -> None:
    """Every accepted send is answered with HTTP 200 and `text/event-stream`."""

    def judge(turn: Turn) -> None:
        streamed(turn)
        media_type = turn.send.headers["content-type"].partition(";")[0].strip().lower()
        expect("head", [turn.send.status, media_type], equals=[200, "text/event-stream"], what=str(turn))

    await judge_each(await turns.all_turns(), judge, owner)


def _held_for(turn: Turn) -> float:
    """How long a stream was silent before all of it came at once, or 0 if it came bit by bit."""
    times = turn.send.stream.arrivals if turn.send.stream else []
    return times[0] - turn.send.sent_at if times and times[-1] - times[0] < BURST else 0


@rule("stream.incremental", "P21", catches="buffered-stream")
async def incremental(session: Session) -> None:
    """Output should be sent as it is produced. Arrival times are only a hint, so this warns at most."""
    played = await opened()
    longest = max(played, key=lambda turn: len(turn.send.events))
    # One slow turn can be a hiccup of the network or of this machine, so the agent's others must agree.
    waits = [_held_for(turn) for turn in played if turn.agent == longest.agent and len(turn.send.events) >= 4]
    held_back = len(waits) > 1 and min(waits) >= 0.25 and _held_for(longest) >= 1
    observed = f"{longest}: nothing for {_held_for(longest):.1f} s, then all its events at once"
    should("spread", not held_back, "events as they happen", observed, likely="a proxy buffers the response")


@rule("stream.frames", "P22 P23", catches="frame-not-json two-events-in-a-frame frame-not-utf-8 done-marker")
async def frames(session: Session) -> None:
    """Every data frame holds exactly one JSON object, in UTF-8."""

    def judge(turn: Turn) -> None:
        flaw = turn.send.stream and turn.send.stream.bad_frame
        require("one-object", not flaw, "one JSON object in each frame", f"in {turn}, {flaw}")

    await judge_each(await opened(), judge)


@rule(
    "stream.terminal",
    "P24",
    catches="resume-with-two-terminals cancel-then-complete failure-then-complete "
    "second-agent-without-terminal",
)
async def terminal(session: Session) -> None:
    """Every stream, be it failed, cancelled, paused or resumed, has exactly one terminal, and it is last."""
    await judge_each(await opened(), terminates_once, owner)


@rule("stream.ends", "P25", catches="cancelled-stream-held-open")
async def stream_ends(session: Session) -> None:
    """Every response ends after its terminal."""
    await judge_each([turn for turn in await opened() if turn.send.terminals], ends, owner)


@rule("stream.turn-started", "P26", catches="turn-id-replaced resume-with-new-turn-id wrong-agent-started")
async def turn_started(session: Session) -> None:
    """`turn_started`, if it is sent, repeats the client's `turnId` and the `agentId`."""

    def judge(turn: Turn) -> None:
        for event in turn.send.of_kind("turn_started"):
            said = {key: event.get(key) for key in ("turnId", "agentId")}
            expect("ids", said, equals={"turnId": turn.id, "agentId": turn.agent}, what=f"those of {turn}")

    await judge_each(await opened(), judge)


@rule(
    "stream.events",
    "P3 P27 P38",
    catches="local-time snake-case-event duration-as-string negative-duration tool-without-name "
    "failure-without-error",
    yields_to="tool-pairing stream.turn-started stream.tool-ids",
)
async def events(session: Session) -> None:
    """Every streamed event of a known kind has its published members, spelled and typed as published."""
    from conformance_kit.provider.wire import flaw_in_event

    def judge(turn: Turn) -> None:
        for event in turn.send.events:
            flaw = flaw_in_event(event)
            observed = flaw and f"in {turn}, {flaw}: {brief(event)}"
            require("shape", not flaw, "the published shape of an event", observed)

    await judge_each(await opened(), judge, owner)


@rule(
    "stream.tool-ids",
    "P28 P29 P30",
    catches="tool-end-with-other-id second-agent-tools-without-id tool-id-reused-after-resume",
    yields_to="tool-pairing",
)
async def tool_ids(session: Session) -> None:
    """In every turn, each `tool_end` closes a call that was started, and no two calls share a `toolId`."""
    # By turn id, since a resumed stream may close a call that its question left open.
    started: dict[str, set[object]] = {}

    def judge(turn: Turn) -> None:
        ids = started.setdefault(turn.id, set())
        for event in turn.send.of_kind(*TOOL_KINDS):
            id, observed = event.get("toolId"), f"in {turn}, {brief(event)}"
            require("has-id", isinstance(id, str) and id, "a toolId", observed)
            if kind_of(event) == "tool_start":
                require("distinct", id not in ids, "a toolId that the turn has not used", observed)
                ids.add(id)
            else:
                require("paired", id in ids, "the toolId of an earlier tool_start", observed)

    await judge_each(await opened(), judge)


@rule("stream.attachment-failure", "P33", catches="attachment-fails-silently", yields_to="stream.events")
async def attachment_failure(session: Session) -> None:
    """A turn that fails on its attachment says why."""
    turn = await turns.attachment()
    if not (failures := turn.send.of_kind("turn_failed")):
        await unless_failing("attachments")
        raise Skipped("inconclusive", "the turn did not fail, and whether the image was read cannot be seen")
    explained = is_text(object_in(failures[0], "error").get("message"))
    require("message", explained, "an error with a message for the user", brief(failures[0]))


@rule("stream.resume", "P39", catches="resume-forgets-the-turn", yields_to="input-required")
async def resume(session: Session) -> None:
    """A resumed turn is still known to the provider."""
    _, resumed = await turns.question()
    if resumed is None or resumed.send.stream is None:
        raise Skipped("inconclusive", "no turn was resumed: see input-required")
    errors = [object_in(event, "error") for event in resumed.send.of_kind("turn_failed")]
    lost = [error for error in errors if error.get("code") in ("not_found", "invalid_request", "unsupported")]
    require("continued", not lost, "the turn to go on", f"{resumed} failed with {brief(lost)}")


@rule(
    "cancel.acknowledged",
    "P35",
    catches="cancel-says-false late-cancel-not-found",
    yields_to="cancel-supported",
)
async def acknowledged(session: Session) -> None:
    """A cancel of an unknown, finished or running turn answers `{cancelled: true}`."""

    def judge(reply: Exchange) -> None:
        holds("cancelled", reply.result.get("cancelled") is True, 'the result {"cancelled": true}', reply)

    judge(await calls.idle_cancel())
    early, _ = await turns.cancelled_early()
    await judge_each([early, await turns.late_cancel(), *(await turns.interruption()).calls[:1]], judge)


@rule("cancel.immediate", "P36", catches="early-cancel-runs-first", yields_to="early-cancel")
async def immediate(session: Session) -> None:
    """A turn that is cancelled before it is sent does no work."""
    _, turn = await turns.cancelled_early()
    turn_holds("no-output", not output(turn.send.events), "turn_cancelled at once, with no output", turn)


@rule("cancel.running", "P37", catches="running-cancel-ignored", yields_to="cancel-supported")
async def running(session: Session) -> None:
    """A turn that is cancelled while it runs ends in `turn_cancelled`."""
    interruption = await turns.interruption()
    turn, stream = interruption.turn, interruption.turn.send.stream
    if not stream or not turn.send.terminals:
        await unless_failing("stream.opens", "stream.terminal")
        raise Skipped("inconclusive", "the turn had no terminal: see stream.opens and stream.terminal")
    cancelled = turn.send.terminals[0] == "turn_cancelled"
    if not cancelled and interruption.calls and not interruption.calls[0].succeeded:
        await unless_failing("cancel.acknowledged")
    if not cancelled and not _outlived_its_cancel(interruption, stream.arrivals):
        raise Skipped("inconclusive", "the turn was over, or about to be, when the cancel arrived")
    turn_holds("cancelled", cancelled, "turn_cancelled, since the turn went on after the cancel", turn)


def _outlived_its_cancel(interruption: turns.Interruption, arrivals: list[float]) -> bool:
    """Late events alone prove nothing, as a stream can lag behind its turn. History must lack them too."""
    if not interruption.calls:
        return False
    turn, history = interruption.turn, interruption.calls[1]
    times = [at for at, kind in zip(arrivals, turn.send.kinds, strict=True) if kind in OUTPUT]
    if not times or times[-1] < history.ended_at or arrivals[-1] < history.ended_at + CLEARLY_LATER:
        return False
    if mentions(history, turn.marker):
        return not ends_with(history, turn)
    return len(history.events) < turns.RECENT or not same(
        *overlap(stored(history.events), output(turn.send.events))
    )
