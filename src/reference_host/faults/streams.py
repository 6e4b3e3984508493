"""Faults of named event streams."""

import os
from typing import Any

from reference_host.faults.rig import Rig, Sound, around, fault
from reference_host.store import Json


def _sends(rig: Rig, chosen: str, change: Sound) -> None:
    @around(rig.client, "call")
    async def _(call: Sound, method: str, params: Any = None, timeout_ms: float | None = None) -> Any:
        return await call(method, change(params) if method == chosen else params, timeout_ms)


@fault
def acks_unread_pages(rig: Rig) -> None:
    """It acknowledges the newest cursor, although it handed on only the first pages."""
    # The instance caps a cursor at its newest.
    _sends(rig, "events/ack", lambda params: {**params, "cursor": str(2**53)})


@fault
def acks_first_page(rig: Rig) -> None:
    """Of several pages, only the first is acknowledged."""
    first: Json = {}

    @around(rig.client, "notified")
    def _(notified: Sound, method: str, params: Json) -> None:
        first.setdefault(params["subscriptionId"], params["cursor"])
        notified(method, params)

    _sends(rig, "events/ack", lambda params: {**params, "cursor": first.pop(params["subscriptionId"])})


@fault
def compares_cursors_as_text(rig: Rig) -> None:
    """To drop repeats it compares cursors as text, in which 10 comes before 9."""
    newest: dict[str, str] = {}

    @around(rig.client, "read_events")
    async def _(read: Sound, name: str, *rest: object) -> Any:
        def is_new(event: Json) -> bool:
            before = newest.get(name, "")
            newest[name] = max(before, event["cursor"])
            return newest[name] != before

        return [{**page, "events": list(filter(is_new, page["events"]))} for page in await read(name, *rest)]


@fault
def one_stream_name(rig: Rig) -> None:
    """All streams share one name, and so one cursor."""
    _sends(rig, "events/subscribe", lambda params: {**params, "name": "host"})


@fault
def ignores_artifact_filter(rig: Rig) -> None:
    """A stream's filter keeps its types and loses its artifacts."""

    def without_artifacts(filter: Json) -> Json:
        return {key: value for key, value in filter.items() if key != "artifacts"}

    _sends(rig, "events/subscribe", lambda it: {**it, "filter": without_artifacts(it["filter"])})


@fault
def cursor_in_memory(rig: Rig) -> None:
    """A stream's place belongs to the process, so the next one starts at the present."""
    _sends(rig, "events/subscribe", lambda params: {**params, "name": f"{params['name']}-{os.getpid()}"})


@fault
def strips_events(rig: Rig) -> None:
    """An event is handed on without the artifact that it is about."""

    @around(rig.client, "notified")
    def _(notified: Sound, method: str, params: Json) -> None:
        for event in params["events"]:
            del event["artifactId"]
        notified(method, params)
