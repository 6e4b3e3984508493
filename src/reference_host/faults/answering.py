"""Faults of the ports: what the host tells its instance, and what it tells the kit about them."""

import sys
import uuid
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

import anyio

from reference_host.faults.rig import Rig, Sound, around, fault
from reference_host.script import REFUSALS
from reference_host.store import Json

ACCEPTED = {"accepted": True}


def _answering(rig: Rig, chosen: str) -> Callable[[Callable[[Sound, Json], Awaitable[Any]]], None]:
    """Stands in front of one request's answer, scripted or not. The journal notes what comes of it."""

    def install(wrapper: Callable[[Sound, Json], Awaitable[Any]]) -> None:
        @around(rig.shim.journal, "inner")
        async def _(answer: Sound, request: str, params: Json) -> Any:
            sound = partial(answer, request, params)
            return await (wrapper(sound, params) if request == chosen else sound())

    return install


def _errors_become(rig: Rig, outcome: Json) -> None:
    @_answering(rig, "submissions.deliver")
    async def _(deliver: Sound, _envelope: Json) -> Any:
        try:
            return await deliver()
        except RuntimeError:
            return outcome


def _rejections_become(rig: Rig, outcome: Json) -> None:
    @_answering(rig, "submissions.deliver")
    async def _(deliver: Sound, _envelope: Json) -> Any:
        answer = await deliver()
        return outcome if answer == REFUSALS["reject"] else answer


def _refs_become(rig: Rig, change: Callable[[str], str]) -> None:
    @around(rig.ports, "resolve_identity")
    async def _(resolve: Sound, visit: Json) -> Json | None:
        person = await resolve(visit)
        return {**person, "ref": change(person["ref"])} if person else None


def _hides(rig: Rig, port: str, *lists: str) -> None:
    """The port is served, but neither declared to the kit nor listed in the home as expected."""
    others = [name for name in rig.ports.names if name != port]
    rig.ports.names = others

    @around(rig.client, "introduction")
    def _(introduce: Sound, home: object) -> Json:
        sound = introduce(home)
        return {**sound, "home": {**sound["home"], "ports": others}}

    @around(rig.shim, "store")
    async def _(store: Sound) -> Json:
        return {**await store(), **{name: [] for name in lists}}


@fault
def ignore_policy(rig: Rig) -> None:
    """Both channels may submit, whatever the policy is set to."""

    @_answering(rig, "trustedControls.policy")
    async def _(_policy: Sound, _request: Json) -> Json:
        return {"submitChannels": ["shell", "artifact"]}


@fault
def accepts_on_error(rig: Rig) -> None:
    """An error of the store is swallowed, and the delivery is accepted."""
    _errors_become(rig, ACCEPTED)


@fault
def rejects_on_error(rig: Rig) -> None:
    """A passing error of the store refuses the delivery for good."""
    _errors_become(rig, REFUSALS["reject"])


@fault
def accepts_on_timeout(rig: Rig) -> None:
    """When the store is slow, it stops waiting and accepts."""

    @_answering(rig, "submissions.deliver")
    async def _(deliver: Sound, _envelope: Json) -> Any:
        with anyio.move_on_after(0.02):
            return await deliver()
        return ACCEPTED


@fault
def seen_before_stored(rig: Rig) -> None:
    """A delivery is marked as seen on arrival, so after a failure its retry is taken for a duplicate."""
    seen: set[str] = set()

    @_answering(rig, "submissions.deliver")
    async def _(deliver: Sound, envelope: Json) -> Any:
        id = envelope["deliveryId"]
        if id in seen and not any(entry["deliveryId"] == id for entry in rig.store.deliveries()):
            return {"accepted": False, "reason": "duplicate", "retry": False}
        seen.add(id)
        return await deliver()


@fault
def accepts_rejected(rig: Rig) -> None:
    """A submission that the store rejects is reported as accepted."""
    _rejections_become(rig, ACCEPTED)


@fault
def rejection_lacks_retry(rig: Rig) -> None:
    """A rejection leaves out `retry: false`, so the instance tries for ever and holds back the rest."""
    _rejections_become(rig, {"accepted": False, "reason": "invalid"})


@fault
def stores_before_checking(rig: Rig) -> None:
    """A delivery is stored first and checked afterwards, so a rejected one stays."""

    @_answering(rig, "submissions.deliver")
    async def _(deliver: Sound, envelope: Json) -> Any:
        if (answer := await deliver()) == REFUSALS["reject"]:
            rig.store.keep(envelope)
        return answer


@fault
def ref_is_local_part(rig: Rig) -> None:
    """A person's ref is the part of their address before the @, which two people can share."""
    _refs_become(rig, lambda ref: ref.partition("@")[0])


@fault
def ref_is_cut_short(rig: Rig) -> None:
    """A person's ref is cut to a column of 64 characters."""
    _refs_become(rig, lambda ref: ref[:64])


@fault
def mixes_up_visits(rig: Rig) -> None:
    """The visit in hand is kept in one variable, which the next overwrites during the look-up."""
    in_hand: Json = {}

    @around(rig.ports, "resolve_identity")
    async def _(resolve: Sound, visit: Json) -> Any:
        in_hand.update(visit)
        await anyio.sleep(0.7)
        return await resolve(in_hand)


@fault
def caches_first_person(rig: Rig) -> None:
    """The first person named is cached, and named for everyone who signs in afterwards."""
    first: dict[None, str] = {}
    _refs_become(rig, lambda ref: first.setdefault(None, ref))


@fault
def remembers_last_person(rig: Rig) -> None:
    """A visitor who is not signed in is taken for the last one who was."""
    last = None

    @around(rig.ports, "resolve_identity")
    async def _(resolve: Sound, visit: Json) -> Any:
        nonlocal last
        last = await resolve(visit) or last
        return last


@fault
def ref_per_visit(rig: Rig) -> None:
    """A person gets a new ref on each visit."""
    _refs_become(rig, lambda _: uuid.uuid4().hex)


@fault
def ref_per_session(rig: Rig) -> None:
    """Refs are salted anew for each session, so a person changes when the instance restarts."""
    starts: list[None] = []
    _refs_become(rig, lambda ref: f"{len(starts)}:{ref}")

    @around(rig.shim, "start")
    async def _(start: Sound, params: object) -> Any:
        starts.append(None)
        return await start(params)


@fault
def logs_requests(rig: Rig) -> None:
    """The client logs each request with its params, those of `secret/set` included."""

    @around(rig.client, "call")
    async def _(call: Sound, *request: object) -> Any:
        print("request", *request, file=sys.stderr)
        return await call(*request)


@fault
def logs_refused_requests(rig: Rig) -> None:
    """The client logs each request that fails, with its params."""

    @around(rig.client, "call")
    async def _(call: Sound, *request: object) -> Any:
        try:
            return await call(*request)
        except Exception:
            print("failed", *request, file=sys.stderr)
            raise


@fault
def logs_secrets(rig: Rig) -> None:
    """The secrets port logs its answers."""

    @_answering(rig, "secrets.get")
    async def _(get: Sound, request: Json) -> Any:
        value = await get()
        print(f"secret {request['name']} = {value}", file=sys.stderr)
        return value


@fault
def stores_secrets(rig: Rig) -> None:
    """The record of a call to the secrets port includes the value."""

    @_answering(rig, "secrets.get")
    async def _(get: Sound, _request: Json) -> Any:
        value = rig.shim.journal.lists["secrets"][-1]["answer"] = await get()
        return value


@fault
def hides_submissions(rig: Rig) -> None:
    """It serves `submissions` without declaring it, which would skip the delivery scenarios."""
    _hides(rig, "submissions", "deliveries")


@fault
def hides_identity(rig: Rig) -> None:
    """It serves `identity` without declaring it."""
    _hides(rig, "identity", "identity")


@fault
def hides_policy(rig: Rig) -> None:
    """It serves `trustedControls` without declaring it."""
    _hides(rig, "trustedControls", "policies", "activations")


@fault
def hides_drafts(rig: Rig) -> None:
    """It registers `drafts` without declaring it."""
    rig.ports.names = [name for name in rig.ports.names if name != "drafts"]


@fault
def forgets_to_register_secrets(rig: Rig) -> None:
    """It declares `secrets`, and does not register it with the instance."""
    rig.client.ports = [name for name in rig.client.ports if name != "secrets"]
