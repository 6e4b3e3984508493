"""The host's names for people. They are its own, so only their sameness is judged."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from conformance_kit.engine.checks import expect, require
from conformance_kit.engine.failures import Skipped
from conformance_kit.engine.suite import scenario
from conformance_kit.mostra.scenarios.samples import ADA, EPOCHS, GRACE

if TYPE_CHECKING:
    from conformance_kit.mostra.artifact import Artifact
    from conformance_kit.mostra.host import Host

NAMESAKE = "ada@example.org"
#: The last two differ only in a digit, and only after 64 characters.
OTHERS = (GRACE["ref"], NAMESAKE, *(f"ada@{'branch.' * 9}office-{digit}.example.com" for digit in "12"))


@dataclass(frozen=True)
class Door:
    """An artifact at which the host is known to go by `x-forwarded-user`."""

    artifact: Artifact
    nobody: str
    ada: str


async def _viewer_for(artifact: Artifact, user: str | None, browser: str = "first") -> str:
    """Whom the instance records for a visit from an empty cookie jar: a kind, and a ref if it has one."""
    headers = {"user-agent": f"{browser}-browser", **({"x-forwarded-user": user} if user else {})}
    submitted = await (await artifact.viewer(headers=headers)).submit("0")
    viewer = (await artifact.results(submitted.text("id"))).part("submission.viewer")
    return f"{viewer.text('kind')}:{viewer.get('ref') or ''}"


async def _open_door(host: Host) -> Door:
    await host.start()
    if host.has("faults"):
        await host.script("identity", "headers")
    artifact = await host.publish(policy=EPOCHS)
    door = Door(artifact, await _viewer_for(artifact, None), await _viewer_for(artifact, ADA["ref"]))
    if host.has("faults"):
        likely = 'scripted "headers", the port names the person in x-forwarded-user, or answers null'
        kinds = [door.nobody.partition(":")[0], door.ada.partition(":")[0]]
        expect(
            "header-read", kinds, equals=["local", "host"], what="viewers without and with it", likely=likely
        )
    elif door.ada == door.nobody or not door.ada.startswith("host:"):
        raise Skipped("inconclusive", "the host does not name people by x-forwarded-user")
    elif door.nobody.startswith("host:") and await _viewer_for(artifact, None) != door.nobody:
        raise Skipped("inconclusive", "the host gives every visitor a new name, signed in or not")
    return door


@scenario(
    "identity.distinct",
    edition=2,
    ports="identity",
    catches="ref-is-local-part caches-first-person remembers-last-person ref-is-cut-short mixes-up-visits",
)
async def distinct(host: Host) -> None:
    """Two people are two viewers, and a visitor who is not signed in is neither of them."""
    import anyio

    door = await _open_door(host)
    viewers: dict[str, str] = {}

    async def visit(user: str) -> None:
        viewers[user] = await _viewer_for(door.artifact, user)

    # At one moment, so that a host that keeps "the current user" in one place mixes them up.
    async with anyio.create_task_group() as tasks:
        for user in OTHERS:
            tasks.start_soon(visit, user)
    seen = {door.ada: ADA["ref"]}
    for user in OTHERS:
        viewer = viewers[user]
        # A host that cannot be scripted may not know everyone.
        if viewer != door.nobody or host.has("faults"):
            require(
                "two-people",
                viewer not in seen and viewer != door.nobody,
                f"{user} to be a viewer of their own",
                f"{viewer}, as for {seen.get(viewer, 'a visitor who is not signed in')}",
                likely="the ref is cached, shared between open visits, or made from only a part of the name",
            )
            seen[viewer] = user
    expect(
        "stranger-stays-nobody",
        await _viewer_for(door.artifact, None),
        equals=door.nobody,
        what="the viewer for a visitor who is not signed in",
        likely="the last person named is remembered for the next visit",
    )


@scenario("identity.stable", edition=2, ports="identity", catches="ref-per-visit ref-per-session")
async def stable(host: Host) -> None:
    """One person stays one viewer: in another browser, after other visitors, and after a restart."""
    door = await _open_door(host)
    await _viewer_for(door.artifact, GRACE["ref"])
    likely = "the ref is made anew, and the person loses their draft and can submit twice"
    again = await _viewer_for(door.artifact, ADA["ref"], "second")
    expect("same-in-another-browser", again, equals=door.ada, what="Ada's viewer", likely=likely)

    await host.restart()
    # A newcomer first, so that numbering people afresh cannot come out the same.
    await _viewer_for(door.artifact, NAMESAKE)
    again = await _viewer_for(door.artifact, ADA["ref"])
    expect("same-after-restart", again, equals=door.ada, what="Ada's viewer", likely=likely)
