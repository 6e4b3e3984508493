"""Faults in what the instance owes its host: the session, the home, deliveries and ports."""

import os
from typing import Any

from embedded_instance import HOST_REVISION
from embedded_instance.artifacts import Artifacts
from embedded_instance.connection import Connection
from embedded_instance.crops import Crops
from embedded_instance.entrances import ExternalBase, Site
from embedded_instance.faults.overrides import Sound, overrides
from embedded_instance.home import Home
from embedded_instance.outbox import Outbox
from embedded_instance.runs import ServerCode
from embedded_instance.secret_store import SecretStore
from embedded_instance.submissions import Submissions
from embedded_instance.subscriptions import Subscriptions
from embedded_instance.values import Json, pick


@overrides(Connection, "negotiate")
def accepts_any_revision(sound: Sound, connection: Connection, revisions: list[str]) -> str:
    """The handshake succeeds although the two sides have no revision in common."""
    return HOST_REVISION


@overrides(Home, "try_lock")
def shares_its_home(sound: Sound, home: Home) -> bool:
    """A second instance starts on a home that has an owner."""
    return True


@overrides(Artifacts, "bound_to")
def needs_the_source(sound: Sound, artifacts: Artifacts, path: str) -> Any:
    """A path names its artifact only while the directory exists."""
    return sound(artifacts, path) if os.path.exists(path) else None


@overrides(SecretStore, "set")
def opens_its_secrets(sound: Sound, store: SecretStore, name: str, value: str, artifact: str | None) -> Any:
    """A secret's file can be read by other users."""
    entry = sound(store, name, value, artifact)
    (store._directory(artifact) / name).chmod(0o644)
    return entry


@overrides(Outbox, "owners")
def never_delivers(sound: Sound, outbox: Outbox, artifact_id: str) -> list[str]:
    """A submission is marked as delivered, and the host is never called."""
    return []


@overrides(Outbox, "count_attempt")
def repeats_attempt_numbers(sound: Sound, outbox: Outbox, delivery: Json) -> None:
    """An attempt is counted only in memory, so its repeat after a crash has the same number."""
    delivery["attempts"] += 1


@overrides(Outbox, "enqueue")
def retries_final_refusals(sound: Sound, outbox: Outbox, artifact_id: str, submission_id: str) -> None:
    """Each new submission puts the undeliverable ones back in the queue."""
    for delivery in outbox._deliveries.all():
        if delivery["state"] == "undeliverable":
            outbox._queues.put(
                delivery["deliveryId"], pick(delivery, "deliveryId", "owner"), delivery["owner"]
            )
    sound(outbox, artifact_id, submission_id)


@overrides(Outbox, "head")
def delivers_newest_first(sound: Sound, outbox: Outbox, owner: str) -> Json | None:
    """A backlog is delivered from its end."""
    entry = outbox._queues.last(owner)
    return outbox._deliveries[entry["deliveryId"]] if entry else None


@overrides(Submissions, "record")
def forgets_origins(sound: Sound, submissions: Submissions, results: Json) -> None:
    """A submission from a remote server is not marked as imported."""
    results["submission"].pop("origin", None)
    sound(submissions, results)


@overrides(Submissions, "record")
def delivers_imports_twice(sound: Sound, submissions: Submissions, results: Json) -> None:
    """A submission from a remote server gets two deliveries, with different ids."""
    sound(submissions, results)
    if "origin" in results["submission"]:
        with submissions._instance.ledger.transaction():
            submissions._instance.outbox.enqueue(results["artifact"]["id"], results["submission"]["id"])


@overrides(Subscriptions, "acknowledge")
def forgets_acknowledgements(sound: Sound, subscriptions: Subscriptions, id: str, cursor: int) -> None:
    """A named stream always starts again from where it was first opened."""


@overrides(ExternalBase, "adopt")
def ignores_external_bases(sound: Sound, base: ExternalBase, site: Site, answer: Json) -> None:
    """Links stay on loopback, whatever the addressing port answers."""
    sound(base, site, {})


@overrides(ExternalBase, "adopt")
def keeps_withdrawn_bases(sound: Sound, base: ExternalBase, site: Site, answer: Json) -> None:
    """An external base stays in use after the host has answered null."""
    if answer or not site.origin:
        sound(base, site, answer)


@overrides(SecretStore, "from_home")
def skips_home_secrets(sound: Sound, store: SecretStore, artifact_id: str, name: str) -> None:
    """A secret that the host does not have is missing, although the home has it."""


@overrides(SecretStore, "from_home")
def skips_artifact_secrets(sound: Sound, store: SecretStore, artifact_id: str, name: str) -> Any:
    """Server code finds the home's secrets, and not its own artifact's."""
    return sound(store, None, name)


@overrides(ServerCode, "secret")
async def logs_secrets(sound: Sound, code: ServerCode, name: str) -> Any:
    """Each secret that server code reads is put in an event."""
    value = await sound(code, name)
    code.append("host.secret.read", {"data": value})
    return value


@overrides(ServerCode, "emit")
def drops_host_events(sound: Sound, code: ServerCode, type: str, payload: Any) -> None:
    """What server code emits never reaches the event log."""


@overrides(Crops, "from_host")
async def never_asks_for_pictures(sound: Sound, crops: Crops, thread: Json) -> None:
    """It takes each comment's picture itself, although the host offers to."""
