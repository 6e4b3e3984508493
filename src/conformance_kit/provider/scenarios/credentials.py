"""Credentials and tenants. None yields to another: excusing one leak must not hide the next."""

from __future__ import annotations

import re
from functools import partial
from typing import TYPE_CHECKING

from conformance_kit.engine.checks import require, should
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.values import show
from conformance_kit.provider import calls, readings, turns
from conformance_kit.provider.evidence import Exchange, Key
from conformance_kit.provider.judging import (
    holds,
    judge_each,
    method_owner,
    refused,
    rule,
    unless_failing,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session


async def _refused_everywhere(key: Key) -> None:
    def owners(reply: Exchange) -> list[str]:
        if (reply.method, key) == ("agent.list", "--bad-key"):
            return ["credential-rejected"]  # It judges this very reply.
        return method_owner(reply) if reply.problem else []

    replies = await calls.every_method(key)
    await judge_each(replies, lambda reply: refused("unauthenticated", reply, "unauthenticated"), owners)


@rule("auth.bad-key", "P11", catches="send-unguarded delete-unguarded")
async def bad_key(session: Session) -> None:
    """A wrong credential gets `unauthenticated` from all eight methods."""
    await _refused_everywhere("--bad-key")


@rule("auth.no-key", "P11", catches="no-key-accepted")
async def no_key(session: Session) -> None:
    """A request without a credential gets `unauthenticated` from all eight methods."""
    await _refused_everywhere("no key")


@rule("auth.status", "P12", catches="unauthenticated-with-200")
async def status(session: Session) -> None:
    """`unauthenticated` should come with HTTP 401."""
    await calls.listing()
    keys: tuple[Key, ...] = "no key", "--bad-key"
    groups = await calls.together(*(partial(calls.every_method, key) for key in keys))
    await judge_each(
        [reply for group in groups for reply in group if reply.code == "unauthenticated"],
        lambda reply: should("401", reply.status == 401, "HTTP 401", f"{reply}: HTTP {reply.status}"),
    )


@rule("auth.key-not-echoed", "P14", catches="key-in-error-message key-in-header key-in-stream-comment")
async def key_not_echoed(session: Session) -> None:
    """No reply, header or stream holds a credential."""
    telltales = "|".join(map(_telltale, session.options.keys.values()))

    def judge(exchange: Exchange) -> None:
        parts = {"body": exchange.body or exchange.problem or exchange.events, "headers": exchange.headers}
        if stream := exchange.stream:
            parts["lines beside the events"] = (stream.other_lines + stream.unfinished).decode(
                errors="replace"
            )
        for place, value in parts.items():
            leaked = re.search(telltales, show(value))
            require("absent", not leaked, "no credential in any reply", f"one in the {place} of {exchange}")

    await judge_each(await readings.all_exchanges(), judge)


def _telltale(key: str) -> str:
    """A key that could be an ordinary word is only recognised after `Bearer`."""
    distinctive = len(key) >= 16 or (len(key) >= 8 and not key.isalpha())
    # The text is JSON, where a line break before the key ends in a letter.
    before = r"(?:(?<![\w-])|(?<=\\[nrt]))" if distinctive else "(?i:bearer) "
    return rf"{before}{re.escape(show(key)[1:-1])}(?![\w-])"


@rule("auth.tenant-recap", "P13", catches="recap-across-tenants")
async def tenant_recap(session: Session) -> None:
    """Another tenant's credential cannot read this one's recaps."""
    await readings.other_tenant()
    ours = [turn.id for turn in await turns.all_turns()]
    if not any(turn.recap.result.get("turnId") in ours for turn in session.turns):
        raise Skipped("inconclusive", "no recap named one of this run's turns, so none could be recognised")
    for theirs in await readings.outsider("agent.recap"):
        holds("private", theirs.result.get("turnId") not in ours, "no recap of our turns", theirs)


@rule(
    "auth.tenant-agents",
    "P13",
    catches="agents-across-tenants delete-across-tenants",
)
async def tenant_agents(session: Session) -> None:
    """Another tenant's credential can neither list, rename nor delete this one's agents."""
    await readings.other_tenant()
    life = await readings.scratch_life()
    if "their-list" not in life.steps:
        await unless_failing("agents.create")
        raise Skipped("inconclusive", "no scratch agent could be made: see agents.create")
    theirs = life.steps["their-list"]
    holds("unlisted", life.name not in show(theirs.result), "a list without our scratch agent", theirs)
    if ours := life.steps.get("after-theirs"):
        intact = life.id in ours.agent_ids and f"{life.name}-taken" not in show(ours.result)
        holds("untouched", intact, "our scratch agent, after a rename and a delete with --other-key", ours)
