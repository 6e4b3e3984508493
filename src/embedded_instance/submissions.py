"""Submitting: the policies, and the one transaction that records a submission."""

from __future__ import annotations

from typing import TYPE_CHECKING

from embedded_instance.errors import Refusal
from embedded_instance.fields import Document
from embedded_instance.values import Json, given, new_id, pick, timestamp
from embedded_instance.viewers import actor_of

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

_SHARED_MEMBERS = ("versionId", "version", "viewId", "channel", "epoch", "staleView", "digest")


class Submissions:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.records = instance.ledger.table("submission")
        self._latest = instance.ledger.table("latest-submission")
        self._by_revision = instance.ledger.table("submitted-revision")

    async def submit(self, view: Json, revision: str, channel: str) -> Json:
        """Freezes the view's draft, and gives the browser's receipt."""
        self.require_channel(view, channel)
        await self._instance.crops.settled(view["artifactId"], view["viewerId"])
        if earlier := self.duplicate_of(view, revision):
            return self.receipt(earlier) | {"duplicate": True}
        artifact = self._instance.artifacts.records[view["artifactId"]]
        self.require_submissions(artifact)
        self.require_open(artifact["id"], view["viewerId"])
        self.require_revision(view, revision)
        results = self._instance.results.freeze(view, self.describe(artifact, view, revision, channel))
        self.record(results)
        if channel == "shell":
            detail = {"submissionId": results["submission"]["id"]}
            self._instance.views.announce_activation(view, "submit", detail)
        return self.receipt(results["submission"])

    def require_channel(self, view: Json, channel: str) -> None:
        if channel not in view["submitChannels"]:
            raise Refusal("MOSTRA_SUBMIT_CHANNEL_DENIED", f"This view may not use the {channel} channel.")

    def duplicate_of(self, view: Json, revision: str) -> Json | None:
        earlier = self._by_revision.get((view["id"], revision))
        return self.records[earlier["id"]] if earlier else None

    def require_submissions(self, artifact: Json) -> None:
        if artifact["policy"]["policy"] == "none":
            raise Refusal("MOSTRA_SUBMIT_POLICY_NONE", "This artifact takes no submissions.")

    def require_open(self, artifact_id: str, viewer_id: str) -> None:
        if closer := self.closed_by(artifact_id, viewer_id):
            message = "A submission has closed this draft."
            raise Refusal("MOSTRA_SUBMIT_ALREADY", message, submission=self.receipt(closer))

    def require_revision(self, view: Json, revision: str) -> None:
        current = self._instance.fields.revision(Document(view["artifactId"], view["viewerId"]))
        if current != revision:
            raise Refusal(
                "MOSTRA_SUBMIT_REVISION_MOVED", f"The draft is at revision {current}, not {revision}."
            )

    def closed_by(self, artifact_id: str, viewer_id: str) -> Json | None:
        """The submission that closed a viewer's draft, if one did."""
        scope = self._instance.artifacts.records[artifact_id]["policy"].get("scope")
        if scope == "per-artifact":
            return self.records.first(artifact_id)
        return self.latest_of(artifact_id, viewer_id) if scope == "per-viewer" else None

    def latest_of(self, artifact_id: str, viewer_id: str) -> Json | None:
        latest = self._latest.get((artifact_id, viewer_id))
        return self.records[latest["id"]] if latest else None

    def epoch(self, artifact_id: str, viewer_id: str) -> int:
        """The epoch of the viewer's next submission."""
        if self._instance.artifacts.records[artifact_id]["policy"]["policy"] != "epochs":
            return 1
        latest = self.latest_of(artifact_id, viewer_id)
        return latest["epoch"] + 1 if latest else 1

    def describe(self, artifact: Json, view: Json, revision: str, channel: str) -> Json:
        artifacts = self._instance.artifacts
        stale = artifact["latest"] != view["versionId"]
        previous = self.latest_of(artifact["id"], view["viewerId"])
        return given(
            id=new_id("sub"),
            at=timestamp(),
            epoch=self.epoch(artifact["id"], view["viewerId"]),
            previous=previous["id"] if previous else None,
            policy=artifact["policy"],
            channel=channel,
            viewer=self._instance.viewers.records[view["viewerId"]],
            versionId=view["versionId"],
            version=artifacts.versions[view["versionId"]]["number"],
            viewId=view["id"],
            staleView=stale,
            latestVersion=artifacts.version(artifact)["number"] if stale else None,
            draftRevision=revision,
        )

    def record(self, results: Json) -> None:
        """Commits frozen results, made here or on a remote server, with all that follows from them."""
        instance, submission = self._instance, results["submission"]
        id, artifact_id, viewer_id = submission["id"], results["artifact"]["id"], submission["viewer"]["id"]
        actor, cause = actor_of({"viewerId": viewer_id}), {"submissionId": id}
        with instance.ledger.transaction():
            payload = {**cause, "viewerId": viewer_id, **pick(submission, *_SHARED_MEMBERS)}
            origin = submission.get("origin")
            cursor = instance.events.append(artifact_id, "submission.created", actor, payload, cause, origin)
            self.records.put(id, submission | {"artifactId": artifact_id, "cursor": cursor}, artifact_id)
            self._latest.put((artifact_id, viewer_id), {"id": id})
            self._by_revision.put((submission["viewId"], submission["draftRevision"]), {"id": id})
            instance.results.frozen.put(id, results)
            instance.outbox.enqueue(artifact_id, id)
            signal = {"name": "submit", "source": submission["channel"], "viewId": submission["viewId"]}
            instance.events.append(artifact_id, "signal.raised", actor, signal | {"payload": cause}, cause)
            instance.rosters.note_submission(artifact_id, submission)

    def receipt(self, submission: Json) -> Json:
        """A submission as a browser sees it."""
        members = pick(submission, "id", "at", "draftRevision", *_SHARED_MEMBERS)
        return members | self._instance.outbox.progress_for_browser(submission["id"])
