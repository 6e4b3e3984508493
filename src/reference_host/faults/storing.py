"""Faults of the store: what it keeps, under which key, and for how long."""

import json
import uuid
from collections.abc import Callable
from typing import Any

from reference_host.faults.rig import Rig, Sound, around, fault
from reference_host.store import Json


def _keyed_by(rig: Rig, parts: Callable[[Json, Json], object]) -> None:
    @around(rig.store, "key")
    def _(_key: Sound, envelope: Json) -> str:
        return json.dumps(parts(envelope, envelope["results"]["submission"]))


def _listed_as(rig: Rig, change: Callable[[list[Json]], list[Json]]) -> None:
    around(rig.store, "deliveries")(lambda deliveries: change(deliveries()))


@fault
def store_duplicates(rig: Rig) -> None:
    """A repeated delivery is stored again."""
    _keyed_by(rig, lambda envelope, _: uuid.uuid4().hex)


@fault
def drafts_as_submissions(rig: Rig) -> None:
    """Each mirrored draft is stored as a delivery."""

    @around(rig.ports, "mirror_draft")
    async def _(_mirror: Sound, draft: Json) -> None:
        results = {"submission": {"channel": "", "viewer": {"kind": ""}}, "answers": draft["fields"]}
        id = f"draft-{draft['viewerId']}-{draft['revision']}"
        rig.store.keep({**draft, "deliveryId": id, "submissionId": "", "attempt": 1, "results": results})


@fault
def ack_before_write(rig: Rig) -> None:
    """A delivery is accepted at once, and queued until the store is next read or the session ends."""
    queue: list[Json] = []
    keep = rig.store.keep
    around(rig.store, "keep")(lambda _keep, envelope: queue.append(envelope))

    def after_writing(sound: Sound) -> Any:
        while queue:
            keep(queue.pop(0))
        return sound()

    around(rig.store, "deliveries")(after_writing)

    @around(rig.shim, "stop")
    async def _(stop: Sound) -> None:
        await stop()
        after_writing(lambda: None)


@fault
def commits_at_stop(rig: Rig) -> None:
    """Deliveries are written in one long transaction, which is committed when the session ends."""
    database = rig.store.database

    class NeverCommitting:
        execute = database.execute

        def __enter__(self) -> Any:
            return self

        def __exit__(self, *_: object) -> None:
            pass

    vars(rig.store)["database"] = NeverCommitting()

    @around(rig.shim, "stop")
    async def _(stop: Sound) -> None:
        await stop()
        database.commit()


@fault
def store_in_memory(rig: Rig) -> None:
    """It declares `durable`, and keeps its deliveries in memory."""
    rig.store.path = ":memory:"


@fault
def answers_in_memory(rig: Rig) -> None:
    """A delivery's row is durable, but its answers are only cached."""
    cache: Json = {}

    @around(rig.store, "keep")
    def _(keep: Sound, envelope: Json) -> None:
        cache[envelope["deliveryId"]] = envelope["results"]["answers"]
        keep({**envelope, "results": {**envelope["results"], "answers": {}}})

    _listed_as(rig, lambda entries: [{**it, "answers": cache.get(it["deliveryId"], {})} for it in entries])


@fault
def keeps_only_last(rig: Rig) -> None:
    """Each write replaces the file, where it should append, so a new process finds the last one alone."""
    with rig.store.database as database:
        database.execute("DELETE FROM deliveries WHERE position < (SELECT max(position) FROM deliveries)")


@fault
def empties_store_at_start(rig: Rig) -> None:
    """A new process reads its file and opens it for writing, which leaves the old entries only in memory."""
    inherited = rig.store.deliveries()
    with rig.store.database as database:
        database.execute("DELETE FROM deliveries")
    _listed_as(rig, lambda entries: [*inherited, *entries])


@fault
def reloads_as_latin1(rig: Rig) -> None:
    """The file is written as UTF-8, and a new process reads it as Latin-1."""
    with rig.store.database as database:
        for key, text in database.execute("SELECT key, envelope FROM deliveries").fetchall():
            misread = json.dumps(json.loads(text), ensure_ascii=False).encode().decode("latin-1")
            database.execute("UPDATE deliveries SET envelope = ? WHERE key = ?", (misread, key))


@fault
def viewer_in_memory(rig: Rig) -> None:
    """Who submitted is only cached, so a new process takes every earlier viewer for the local one."""
    inherited = {entry["deliveryId"] for entry in rig.store.deliveries()}
    _listed_as(
        rig,
        lambda held: [{**it, "viewerKind": "local"} if it["deliveryId"] in inherited else it for it in held],
    )


@fault
def seen_in_memory(rig: Rig) -> None:
    """Deliveries are durable, but the ids by which it knows a repeat are held in memory."""
    life = uuid.uuid4().hex
    _keyed_by(rig, lambda envelope, _: [life, envelope["deliveryId"]])


@fault
def forgets_attempts(rig: Rig) -> None:
    """The count of calls starts again with each process."""
    with rig.store.database as database:
        database.execute("DELETE FROM calls")


@fault
def store_cleared_at_stop(rig: Rig) -> None:
    """The store belongs to the session, and is emptied when that ends."""

    @around(rig.shim, "stop")
    async def _(stop: Sound) -> None:
        await stop()
        with rig.store.database as database:
            database.execute("DELETE FROM deliveries")


@fault
def key_is_artifact(rig: Rig) -> None:
    """It keeps one submission for each artifact."""
    _keyed_by(rig, lambda envelope, _: envelope["artifactId"])


@fault
def key_is_viewer(rig: Rig) -> None:
    """It keeps one submission for each viewer of an artifact."""
    _keyed_by(rig, lambda envelope, submission: [envelope["artifactId"], submission["viewer"]["id"]])


@fault
def key_is_view(rig: Rig) -> None:
    """It keeps one submission for each view."""
    _keyed_by(rig, lambda _, submission: submission["viewId"])


@fault
def key_is_epoch(rig: Rig) -> None:
    """It keeps one submission for each epoch of an artifact, although every viewer counts their own."""
    _keyed_by(rig, lambda envelope, submission: [envelope["artifactId"], submission["epoch"]])


@fault
def key_lacks_artifact(rig: Rig) -> None:
    """It keeps one submission for each viewer and epoch, across all artifacts."""
    _keyed_by(rig, lambda _, submission: [submission["viewer"]["id"], submission["epoch"]])


@fault
def key_is_content(rig: Rig) -> None:
    """It takes a viewer's equal answers to an artifact for a repeat."""
    _keyed_by(rig, lambda it, by: [it["artifactId"], by["viewer"]["id"], it["results"]["answers"]])


@fault
def keeps_last_ten(rig: Rig) -> None:
    """A bounded buffer drops the oldest deliveries."""
    _listed_as(rig, lambda entries: entries[-10:])


@fault
def lists_newest_first(rig: Rig) -> None:
    """Deliveries are listed newest first."""
    _listed_as(rig, lambda entries: entries[::-1])


@fault
def groups_by_artifact(rig: Rig) -> None:
    """Deliveries are filed by artifact, which loses their order across artifacts."""
    _listed_as(rig, lambda entries: sorted(entries, key=lambda entry: entry["artifactId"]))


@fault
def order_per_artifact(rig: Rig) -> None:
    """Each artifact's deliveries are numbered from 1."""

    def renumbered(entries: list[Json]) -> list[Json]:
        artifacts = [entry["artifactId"] for entry in entries]
        return [{**it, "order": artifacts[: at + 1].count(it["artifactId"])} for at, it in enumerate(entries)]

    _listed_as(rig, renumbered)


@fault
def channel_always_shell(rig: Rig) -> None:
    """Every submission is recorded as made with the shell's trusted button."""
    _listed_as(rig, lambda entries: [{**entry, "channel": "shell"} for entry in entries])


@fault
def viewer_always_host(rig: Rig) -> None:
    """Every viewer is recorded as one whom the host identified."""
    _listed_as(rig, lambda entries: [{**entry, "viewerKind": "host"} for entry in entries])


@fault
def viewer_name_as_ref(rig: Rig) -> None:
    """A viewer's display name is recorded as their ref."""

    @around(rig.store, "keep")
    def _(keep: Sound, envelope: Json) -> None:
        viewer = envelope["results"]["submission"]["viewer"]
        if "ref" in viewer:
            viewer["ref"] = viewer.get("name", viewer["ref"])
        keep(envelope)
