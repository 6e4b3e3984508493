"""Waits for an event that meets a condition."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import anyio

from embedded_instance import shapes
from embedded_instance.errors import Refusal
from embedded_instance.values import Json

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

TYPE_PATTERN = r"[a-z][a-zA-Z0-9_-]*(\.[a-zA-Z0-9_-]+)*(\.\*)?"
UNTIL = shapes.matching(
    rf"submitted(:(all|10000|[1-9][0-9]{{0,3}}))?|signal:.{{1,64}}|state:.{{1,256}}|event:{TYPE_PATTERN}"
)


class Condition(NamedTuple):
    type: str
    after: int
    accepts: Callable[[Json], bool] = lambda payload: True
    nth: int = 1


class Waits:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    async def wait(self, artifact: Json, until: str, after: str | None, seconds: float) -> Json:
        condition = self.condition(artifact, until, after)
        with anyio.move_on_after(seconds):
            event = await self._first_match(artifact["id"], condition)
            return {"status": "satisfied", "event": event, "cursor": event["cursor"]}
        return {
            "status": "still_waiting",
            "cursor": str(max(int(after or 0), self._instance.events.newest())),
        }

    def condition(self, artifact: Json, until: str, after: str | None) -> Condition:
        kind, _, name = until.partition(":")
        start = int(after or artifact["publishedCursor"])
        if kind == "signal":
            return Condition("signal.raised", start, lambda payload: payload["name"] == name)
        if kind == "state":
            return Condition(
                "state.changed", start, lambda payload: any(each["id"] == name for each in payload["changes"])
            )
        if kind == "event":
            return Condition(name, start)
        return self.submitted(artifact, name or "1", start, cursor_sent=after is not None, counted=bool(name))

    def submitted(
        self, artifact: Json, count: str, start: int, *, cursor_sent: bool, counted: bool
    ) -> Condition:
        policy = artifact["policy"]
        if policy["policy"] == "none":
            raise Refusal("MOSTRA_SUBMIT_POLICY_NONE", "This artifact takes no submissions to wait for.")
        single = policy.get("scope") == "per-artifact"
        if single and count != "1":
            raise Refusal("MOSTRA_TEAM_ROSTER_POLICY", "This artifact takes one submission in all.")
        if policy["policy"] == "once" and (not cursor_sent or (single and not counted)):
            start = self._instance.rosters.complete_after(artifact["id"]) if count == "all" else 0
        if count == "all":
            return Condition("roster.completed", start)
        return Condition("submission.created", start, nth=int(count))

    async def _first_match(self, artifact_id: str, condition: Condition) -> Json:
        filter = {"artifacts": [artifact_id], "types": [condition.type]}
        after, wanted = condition.after, condition.nth
        while True:
            # Past events are found without yielding, so even a timeout of 0 sees them all.
            page = await self._instance.events.next_page(filter, after, max(wanted, 16))
            matches: list[Json] = [event for event in page["events"] if condition.accepts(event["payload"])]
            if len(matches) >= wanted:
                return matches[wanted - 1]
            after, wanted = int(page["cursor"]), wanted - len(matches)
