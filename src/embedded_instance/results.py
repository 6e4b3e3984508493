"""Results: a frozen copy of all that a viewer submitted."""

from __future__ import annotations

from typing import TYPE_CHECKING

from embedded_instance.artifacts import described
from embedded_instance.errors import Refusal
from embedded_instance.fields import DESCRIPTION, Document, choice_of, choices_in
from embedded_instance.values import Json, digest, pick

if TYPE_CHECKING:
    from embedded_instance.instance import Instance


class Results:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.frozen = instance.ledger.table("results")

    def freeze(self, view: Json, submission: Json) -> Json:
        instance, artifact_id = self._instance, view["artifactId"]
        version = instance.artifacts.versions[view["versionId"]]
        draft = instance.fields.read(Document(artifact_id, view["viewerId"]))["fields"]
        state = instance.fields.read(Document(artifact_id))
        orphaned = self.orphans(artifact_id, draft, version)
        for orphan in orphaned:
            del draft[orphan["id"]]
        results = {
            "artifact": described(artifact_id, version),
            "submission": submission,
            "answers": nested(draft),
            "fields": _descriptions(draft, "viewer") + _descriptions(state["fields"], "artifact"),
            "choices": choices_in(draft),
            "comments": instance.reviews.comments_of(artifact_id, view["viewerId"]),
            "orphaned": orphaned,
            "actions": instance.runs.for_results(view["id"]),
            **instance.signals.for_results(view["id"]),
        }
        if state["revision"] != "0":
            results["state"] = nested(state["fields"])
            submission["stateRevision"] = state["revision"]
        submission["digest"] = digest(results)
        return results

    def orphans(self, artifact_id: str, draft: Json, version: Json) -> list[Json]:
        """The draft's fields that a version does not declare. Review choices need no declaring."""
        ids = [id for id in sorted(draft) if id not in version["declared"] and not choice_of(id, {})]
        versions = self._instance.artifacts.versions.under(artifact_id) if ids else []
        declared_in = {id: each["number"] for each in versions for id in each["declared"]}
        return [
            {
                "id": id,
                **pick(draft[id], "label", "value"),
                "fromVersion": declared_in.get(id, version["number"]),
            }
            for id in ids
        ]

    def find(self, artifact_id: str, submission_id: str | None) -> Json:
        """The results of a submission, by default the artifact's newest."""
        records = self._instance.submissions.records
        submission = records.get(submission_id) if submission_id else records.last(artifact_id)
        if not submission or submission["artifactId"] != artifact_id:
            raise Refusal(
                "MOSTRA_SUBMIT_NOT_FOUND", f"The artifact has no {submission_id or 'submission yet'}."
            )
        return self.current(submission["id"])

    def current(self, submission_id: str) -> Json:
        results = self.frozen[submission_id]
        results["submission"] |= self._instance.outbox.progress(submission_id)
        return results


def nested(fields: Json) -> Json:
    """The fields' values. Dotted ids nest, but stay flat where a shorter id is itself a field."""
    values: Json = {}
    for id in sorted(fields):
        *parents, name = id.split(".")
        if any(".".join(parents[: depth + 1]) in fields for depth in range(len(parents))):
            parents, name = [], id
        level = values
        for parent in parents:
            level = level.setdefault(parent, {})
        level[name] = fields[id]["value"]
    return values


def _descriptions(fields: Json, scope: str) -> list[Json]:
    return [{"id": id, "scope": scope, **pick(fields[id], *DESCRIPTION)} for id in sorted(fields)]
