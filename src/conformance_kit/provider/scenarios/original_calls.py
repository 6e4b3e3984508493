"""Edition 1: the endpoint, credentials and plain calls."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

from conformance_kit.engine.checks import require, should
from conformance_kit.engine.failures import Skipped
from conformance_kit.provider import calls, readings, turns
from conformance_kit.provider.evidence import brief
from conformance_kit.provider.judging import (
    holds,
    refused,
    result_of,
    rule,
    turn_holds,
    unless_failing,
)
from conformance_kit.provider.protocol import (
    is_text,
)
from conformance_kit.provider.transcripts import (
    mentions,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

original = partial(rule, edition=1)


@original("reachable", "P1", catches="drops-second-call")
async def reachable(session: Session) -> None:
    """The endpoint answers HTTP."""
    first = await calls.first_contact()
    again = await calls.second_listing() if first.succeeded else first
    holds("answers", again.status, "an HTTP reply to each request", again)


@original("https", "P4", catches="plain-http")
async def https(session: Session) -> None:
    """The URL is HTTPS."""
    options = session.options
    local = options.host.startswith(("127.0.0.1", "localhost")) or options.host == "::1"
    require("encrypted", options.is_https or local, "an https:// URL", f"plain HTTP to {options.host}")
    should("encrypted-locally", options.is_https, "an https:// URL", "plain HTTP, fit only for development")


@original("credential-rejected", "P11", catches="bad-key-accepted bad-key-generic-error")
async def credential_rejected(session: Session) -> None:
    """A wrong credential gets `unauthenticated`."""
    refused("unauthenticated", await calls.listing_as("--bad-key"), "unauthenticated")


@original(
    "tenant-isolation",
    "P13",
    catches="one-tenant-for-all history-across-tenants cancel-across-tenants",
)
async def tenant_isolation(session: Session) -> None:
    """Another tenant's credential can neither read this one's transcript nor cancel its turns."""
    await readings.other_tenant()
    greeting = await turns.greeting()
    if not mentions(greeting.history, greeting.turn.marker):
        await unless_failing("streams-sse", "history", "history-matches-stream")
        raise Skipped("inconclusive", "the marker is not in our own history, so its absence shows nothing")
    for theirs in await readings.outsider("agent.history"):
        holds("answered", not theirs.problem, "a result or an error", theirs)
        private = not mentions(theirs, greeting.turn.marker)
        holds("transcript-private", private, "no trace of the message sent with --key", theirs)
    turn = await turns.plain()
    spared = "turn_cancelled" not in turn.send.terminals
    turn_holds("turns-private", spared, "a cancel with --other-key to leave our turn alone", turn)


@original("agent-list", "P5 P15 P16", catches="empty-agent-list nameless-agent")
async def agent_list(session: Session) -> None:
    """`agent.list` gives at least one agent, and each has an id and a name."""
    listing = await calls.listing()
    agents = listing.result.get("agents")
    holds("not-empty", isinstance(agents, list) and agents, "an array of one agent or more", listing)
    for agent in agents or []:
        fields = [agent.get("id"), agent.get("name")] if isinstance(agent, dict) else [None]
        named = all(isinstance(field, str) and field for field in fields)
        require("id-and-name", named, "an id and a name, as strings that are not empty", brief(agent))
    await calls.chosen_agents(session)


@original("agent-list-authenticated", "P11", catches="bad-key-given-a-list")
async def agent_list_authenticated(session: Session) -> None:
    """A wrong credential is not given the list of agents."""
    refused("unauthenticated", await calls.listing_as("--bad-key"), "unauthenticated")


@original("agent-mutations", "P5 P19 P20", catches="create-unsupported")
async def agent_mutations(session: Session) -> None:
    """`agent.create` exists, and declines with `invalid_request` and a message."""
    create, delete = await calls.blank_create("--key")
    if not create.succeeded:
        refused("declined", create, "invalid_request")
        should("explained", is_text(create.error.get("message")), "a message for the user", create.answer)
        return
    should("blank-name", False, "a blank name to be declined", f"it was accepted: {create.answer}")
    # Declining a delete is legal.
    if delete and delete.code != "invalid_request":
        result_of(delete, "deleted-again")


@original("unknown-method", "P7", catches="unknown-method-answered unknown-method-numeric-code")
async def unknown_method(session: Session) -> None:
    """An unknown method gets `unsupported`."""
    refused("unsupported", await calls.unknown_method(), "unsupported")
