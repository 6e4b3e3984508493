"""The URL, and the rules that hold for every request and reply."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from conformance_kit.engine.checks import require, should
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.values import same, show
from conformance_kit.provider import calls, readings, turns
from conformance_kit.provider.evidence import Exchange, brief
from conformance_kit.provider.judging import (
    holds,
    judge_each,
    method_owner,
    owners_of,
    refused,
    rule,
)
from conformance_kit.provider.protocol import (
    ERROR_CODES,
    object_in,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

#: Each start of one of these tunnels gets a new name.
SHIFTING_TUNNELS = (".trycloudflare.com", ".lhr.life", ".pinggy.link")
#: These also sell fixed names.
TUNNELS = (".ngrok.io", ".ngrok.app", ".ngrok-free.app", ".ngrok-free.dev", ".loca.lt", ".serveo.net")
PRIVATE_NAMES = (".local", ".localhost", ".internal", ".lan", ".home.arpa")


@rule("url.public-host", "P4", catches="ip-literal localhost-lookalike", yields_to="https")
async def public_host(session: Session) -> None:
    """The host is a stable public name: no IP literal and no shifting tunnel."""
    options, host = session.options, session.options.host
    if options.is_loopback:
        raise Skipped("inconclusive", "a run on loopback says nothing of the published URL")
    require("encrypted", options.is_https, "an https:// URL", f"plain HTTP to {host}, which is not loopback")
    is_address = options.address or re.fullmatch("[0-9.]+", host)
    require("named", not is_address, "a host name", f"the IP literal {host}")
    require("public", "." in host and not host.endswith(PRIVATE_NAMES), "a public host name", host)
    require("stable", not host.endswith(SHIFTING_TUNNELS), "a name that outlasts a restart", host)
    should("no-tunnel", not host.endswith(TUNNELS), "a name that outlasts a restart", f"the tunnel {host}")


async def json_replies() -> list[Exchange]:
    return [exchange for exchange in await readings.all_exchanges() if exchange.body is not None]


@rule("reply.envelope", "P1", catches="no-jsonrpc-member result-and-error html-for-one-agent")
async def envelope(session: Session) -> None:
    """Every reply is JSON with `jsonrpc: "2.0"` and exactly one of `result` and `error`."""

    def is_json(reply: Exchange) -> None:
        holds("json", not reply.problem, "a JSON reply", reply)

    def judge(reply: Exchange) -> None:
        body = reply.body or {}
        holds("version", body.get("jsonrpc") == "2.0", 'the member "jsonrpc": "2.0"', reply)
        holds("one-outcome", ("result" in body) != ("error" in body), "either result or error", reply)

    await judge_each(await json_replies(), judge, lambda reply: owners_of(reply) if reply.error else ())
    await judge_each(await readings.all_exchanges(), is_json, owners_of)


@rule("reply.id", "P2", catches="id-always-1 id-as-string null-id-on-errors string-id-refused")
async def reply_id(session: Session) -> None:
    """Every reply repeats the request's `id`, be it a number or a string."""

    def judge(reply: Exchange) -> None:
        body = reply.body or {}
        expected = f"the request's id, {show(reply.id)}"
        if reply.method == "agent.send" and reply.error and body.get("id", reply.id) is None:
            # The protocol's first reference provider does this, and others have copied it.
            should("refused-send", False, expected, f"{reply}: {reply.answer}")
        else:
            holds("repeated", same(body.get("id"), reply.id), expected, reply)

    await judge_each(
        await json_replies(), judge, lambda it: () if "id" in (it.body or {}) else ["reply.envelope"]
    )
    for call in await calls.variations():
        alike = _alike(call.plain, call.with_text_id)
        holds("string-id", alike, "the same outcome as with a number for an id", call.with_text_id)


def _alike(control: Exchange, varied: Exchange) -> bool:
    return bool(control.problem) or (control.succeeded, control.code) == (varied.succeeded, varied.code)


@rule("reply.shapes", "P1 P3", catches="history-without-agent-id snake-case-result null-description")
async def shapes(session: Session) -> None:
    """Every result and error has its published members, spelled and typed as published."""
    from conformance_kit.provider import wire

    def judge(reply: Exchange) -> None:
        body = reply.body or {}
        flaw = None
        if reply.succeeded and reply.method in wire.RESULTS:
            flaw = wire.flaw_in(wire.RESULTS[reply.method], body["result"])
        elif body.get("error") is not None:
            flaw = wire.flaw_in(wire.Error, body["error"])
        require("shape", not flaw, f"the published shape of a reply to {reply.method}", f"{reply}: {flaw}")
        if reply.succeeded and reply.method in ("agent.history", "agent.recap") and reply.key == "--key":
            asked = reply.params.get("agentId", reply.result["agentId"])
            holds("agent-id", reply.result["agentId"] == asked, "the agentId that was asked for", reply)

    await judge_each(await json_replies(), judge, owners_of)


@rule(
    "request.unknown-fields",
    "P6",
    catches="unknown-field-fatal-on-history unknown-field-fatal-in-message",
    yields_to="unknown-fields",
)
async def unknown_fields(session: Session) -> None:
    """Unknown fields are ignored on every method, and inside `message`."""
    for call in await calls.variations():
        holds("ignored", _alike(call.plain, call.padded), "the same outcome as without them", call.padded)
    padded, *controls = await turns.summaries()
    if any(control.send.stream for control in controls):
        holds("ignored-in-send", padded.send.stream, "a stream, as without them", padded.send)


@rule("errors.codes", "P8", catches="failure-with-unknown-code")
async def error_codes(session: Session) -> None:
    """Every error code, in a reply or in `turn_failed`, is one of the six strings."""

    def judge(exchange: Exchange) -> None:
        failures = [object_in(event, "error") for event in exchange.of_kind("turn_failed")]
        for error in filter(None, [exchange.error, *failures]):
            known = error.get("code") in ERROR_CODES
            require("known", known, f"one of {', '.join(ERROR_CODES)}", f"{exchange}: {brief(error)}")

    def closer(exchange: Exchange) -> list[str]:
        """A wrong code on a probe is a finding of the scenario that expects a particular one there."""
        return [] if exchange.stream else owners_of(exchange)

    await judge_each(await readings.all_exchanges(), judge, closer)


@rule("errors.bad-params", "P9", catches="send-without-turn-id cancel-without-turn-id crash-without-agent-id")
async def bad_params(session: Session) -> None:
    """A call that lacks a required param gets `invalid_request`."""

    def judge(reply: Exchange) -> None:
        # These name no agent that exists either, so both reasons to refuse them are right.
        also = () if reply.method == "turn.cancel" else ("not_found",)
        refused("invalid-request", reply, "invalid_request", *also)

    await judge_each(await calls.incomplete_calls(), judge, method_owner)
    refused("send-without-turn-id", await turns.nameless_send(), "invalid_request")


@rule("errors.unknown-agent", "P10", catches="unknown-agent-has-history unknown-agent-streams")
async def unknown_agent(session: Session) -> None:
    """Send, history and recap on an agent that does not exist get `not_found`."""
    reads = "agent.send", "agent.history", "agent.recap"
    replies = [reply for reply in await calls.aimless("--key") if reply.method in reads]
    await judge_each(replies, lambda reply: refused("not-found", reply, "not_found"), method_owner)
