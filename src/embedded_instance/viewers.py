"""The people who open links, and their views: one for each load of a frame."""

from __future__ import annotations

from typing import TYPE_CHECKING

from embedded_instance import shapes
from embedded_instance.ports import PortFailure
from embedded_instance.values import Json, given, new_id

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

CHANNELS = ("shell", "artifact")
_DEFAULT_CONTROLS = ["submit", "choose", "approve"]
_SCOPE_OF_CONTROL = {"submit": "submit", "choose": "review"}
_POLICY = shapes.record(
    {
        "submitChannels": shapes.CHANNELS,
        "controls?": shapes.array(shapes.matching("[a-z][a-z0-9-]{0,31}"), 0, 32),
    }
)


class Viewers:
    def __init__(self, instance: Instance) -> None:
        self.records = instance.ledger.table("viewer")
        self._ids = instance.ledger.table("viewer-id")

    def named(self, kind: str, ref: str | None = None, name: str | None = None) -> Json:
        """The one viewer of that kind and ref. A name replaces the stored one."""
        known = self._ids.get((kind, ref or ""))
        viewer = self.records[known["id"]] if known else given(id=new_id("vwr"), kind=kind, ref=ref)
        viewer |= given(name=name)
        self._ids.put((kind, ref or ""), {"id": viewer["id"]})
        self.records.put(viewer["id"], viewer)
        return viewer


class Views:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.records = instance.ledger.table("view")

    async def open(self, artifact: Json, version: Json, token: Json, viewer: Json) -> Json:
        policy = await self.controls_policy(artifact)
        controls = policy.get("controls", _DEFAULT_CONTROLS)
        view = {
            "id": new_id("vw"),
            "artifactId": artifact["id"],
            "versionId": version["id"],
            "tokenId": token["id"],
            "viewerId": viewer["id"],
            "submitChannels": [channel for channel in CHANNELS if channel in policy["submitChannels"]],
            "controls": [each for each in controls if _SCOPE_OF_CONTROL.get(each, "view") in token["scopes"]],
        }
        with self._instance.ledger.transaction():
            self.records.put(view["id"], view)
            payload = {"viewId": view["id"], "versionId": version["id"], "viewerId": viewer["id"]}
            self._instance.events.append(artifact["id"], "view.opened", actor_of(view), payload)
            self._instance.rosters.note_activity(artifact["id"], viewer["id"])
        return view

    async def controls_policy(self, artifact: Json) -> Json:
        ports = self._instance.ports
        if ports.absent("trustedControls"):
            return {"submitChannels": self._instance.home.config.get("submitChannels", CHANNELS)}
        try:
            params = {"artifact": self._instance.artifacts.summary(artifact)}
            policy: Json = await ports.ask("trustedControls.policy", params, _POLICY)
        except PortFailure:
            return self.policy_when_unanswered()
        return policy

    def policy_when_unanswered(self) -> Json:
        return {"submitChannels": ["shell"]}

    def announce_activation(self, view: Json, control: str, detail: Json) -> None:
        """Tells hosts that a person used one of the shell's own controls."""
        viewer = self._instance.viewers.records[view["viewerId"]]
        params = {
            "artifactId": view["artifactId"],
            "control": control,
            "viewer": viewer,
            "viewId": view["id"],
        }
        self._instance.ports.tell("trustedControls.activated", params | {"detail": detail})


def actor_of(view: Json) -> Json:
    return {"kind": "viewer", "id": view["viewerId"]}
