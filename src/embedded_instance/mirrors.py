"""Keeps hosts informed of drafts."""

from __future__ import annotations

from typing import TYPE_CHECKING

from embedded_instance.fields import Document, choice_of
from embedded_instance.values import Json

if TYPE_CHECKING:
    from embedded_instance.connection import Connection
    from embedded_instance.instance import Instance


class Mirrors:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        #: For each call that is under way, whether the draft has changed since it began.
        self._stale: dict[tuple[Connection, Document], bool] = {}

    def draft_changed(self, draft: Document, written: Json) -> None:
        for connection in self._instance.ports.registrants("drafts"):
            if (connection, draft) not in self._stale:
                self._instance.spawn(self._mirror, connection, draft)
            self._stale[connection, draft] = True
        for id, state in written.items():
            if choice := choice_of(id, state):
                whose = {"artifactId": draft.artifact_id, "viewerId": draft.viewer_id}
                self._instance.ports.tell("reviews.mirror", {"kind": "choice", **whose, **choice})

    def envelope(self, draft: Document) -> Json:
        content = self._instance.fields.read(draft)
        return {
            "kind": "draft",
            "artifactId": draft.artifact_id,
            "viewerId": draft.viewer_id,
            "epoch": self._instance.submissions.epoch(*draft),
            "revision": content["revision"],
            "fields": {id: state["value"] for id, state in content["fields"].items()},
        }

    async def _mirror(self, connection: Connection, draft: Document) -> None:
        while self._stale[connection, draft]:
            self._stale[connection, draft] = False
            await self._instance.ports.inform(connection, "drafts.mirror", self.envelope(draft))
        del self._stale[connection, draft]
