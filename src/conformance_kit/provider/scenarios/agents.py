"""The list of agents, and what changes it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from conformance_kit.engine.checks import should
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.values import show
from conformance_kit.provider import calls, readings
from conformance_kit.provider.evidence import Exchange, brief
from conformance_kit.provider.judging import (
    holds,
    refused,
    result_of,
    rule,
)
from conformance_kit.provider.protocol import (
    is_text,
    objects_in,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session


def _names(listing: Exchange) -> dict[str, object]:
    return {str(agent.get("id")): agent.get("name") for agent in objects_in(listing.result, "agents")}


@rule(
    "agents.ids", "P16 P17", catches="duplicate-agent-ids shifting-agent-id", yields_to="reachable agent-list"
)
async def ids(session: Session) -> None:
    """Agent ids are distinct, and the same from one list to the next."""
    first, second = await calls.listing(), await calls.second_listing()
    holds("listed-again", second.agent_ids, "a list of agents again", second)
    for listing in first, second:
        holds("distinct", len({*listing.agent_ids}) == len(listing.agent_ids), "no id twice", listing)
    before, after = _names(first), _names(second)
    # An agent may come or go between the two, but not the same one under a new id.
    gone = {show(name) for id, name in before.items() if id not in after}
    moved = [name for id, name in after.items() if id not in before and show(name) in gone]
    holds("stable", not moved, f"the same id as before for {brief(moved)}", second)


@rule("agents.unknown-id", "P5 P18 P19", catches="rename-unsupported delete-unsupported renames-nobody")
async def unknown_id(session: Session) -> None:
    """Rename and delete exist, and refuse an agent that does not."""
    for reply in await calls.aimless("--key"):
        if reply.method == "agent.delete" and reply.succeeded:
            # The agent is indeed gone, so this misleads no one.
            should("delete-refused", False, "the error invalid_request or not_found", reply.answer)
        elif reply.method in ("agent.rename", "agent.delete"):
            refused("refused", reply, "invalid_request", "not_found")


@rule("agents.refusal-message", "P19", catches="silent-refusal")
async def refusal_message(session: Session) -> None:
    """A mutation that is declined has a message for the user."""
    replies = [(await calls.blank_create("--key"))[0], *await calls.aimless("--key")]
    if session.options.mutate:
        replies += (await readings.scratch_life()).steps.values()
    for reply in replies:
        if (
            reply.method in ("agent.create", "agent.rename", "agent.delete")
            and reply.code == "invalid_request"
        ):
            holds("explained", is_text(reply.error.get("message")), "an error with a message", reply)


async def _accepted(step: str) -> readings.Life:
    life = await readings.scratch_life()
    if step not in life.steps:
        raise Skipped("inconclusive", "there was no scratch agent to use: see agents.create")
    reply = life.steps[step]
    if reply.code == "invalid_request":
        raise Skipped("target", f"the provider declines {reply.method}, which is legal")
    holds("accepted", reply.succeeded, "a result, or the error invalid_request", reply)
    return life


@rule(
    "agents.create",
    "P18 P19 P20",
    catches="create-does-nothing created-agent-unusable",
    yields_to="agent-list agent-mutations history recap",
)
async def create(session: Session) -> None:
    """An agent that was created is listed, and has a history of its own."""
    life = await _accepted("create")
    holds("new-id", life.id, "an agent with an id that no other has", life.steps["create"])
    listing = life.steps["created"]
    holds("listed", life.id in listing.agent_ids, f"a list with the new agent {life.id}", listing)
    holds("named", _names(listing)[str(life.id)] == life.name, f"the name {life.name}", listing)
    for read in "history", "recap":
        result_of(life.steps[read], "usable")


@rule(
    "agents.rename",
    "P17 P18 P19",
    catches="rename-does-nothing rename-changes-id",
    yields_to="agents.unknown-id agents.create",
)
async def rename(session: Session) -> None:
    """A new name is listed, under the same id."""
    life = await _accepted("rename")
    reply, listing = life.steps["rename"], life.steps["renamed"]
    holds("id-kept", reply.result.get("id") == life.id, f"the id {life.id}", reply)
    holds("still-listed", life.id in listing.agent_ids, f"a list with the id {life.id}", listing)
    holds("listed", _names(listing)[str(life.id)] == life.new_name, f"the name {life.new_name}", listing)
    holds("returned", reply.result.get("name") == life.new_name, f"the name {life.new_name}", reply)


@rule(
    "agents.delete",
    "P10 P18 P19",
    catches="delete-does-nothing",
    yields_to="agents.unknown-id agents.create agents.rename errors.unknown-agent history",
)
async def delete(session: Session) -> None:
    """An agent that was deleted is gone."""
    life = await readings.scratch_life()
    if "renamed" in life.steps and life.id not in life.steps["renamed"].agent_ids:
        raise Skipped("inconclusive", "the scratch agent lost its id: see agents.rename")
    await _accepted("delete")
    reply, listing = life.steps["delete"], life.steps["deleted"]
    holds("acknowledged", reply.result.get("deleted") is True, 'the result {"deleted": true}', reply)
    holds("unlisted", listing.agent_ids and life.id not in listing.agent_ids, "a list without it", listing)
    refused("no-history", life.steps["deleted-history"], "not_found")
