"""Faults in what the instance keeps: fields, submissions, events, rosters and reviews."""

from typing import Any

from embedded_instance.artifacts import Artifacts
from embedded_instance.faults.overrides import Sound, overrides
from embedded_instance.fields import Document, Fields
from embedded_instance.instance import Requests
from embedded_instance.reviews import Reviews
from embedded_instance.rosters import Rosters
from embedded_instance.signals import Signals
from embedded_instance.submissions import Submissions
from embedded_instance.values import Json, pick
from embedded_instance.waits import Waits


@overrides(Artifacts, "policy_in_force")
def ignores_policy_scope(sound: Sound, artifacts: Artifacts, artifact: Json, manifest: Json) -> Any:
    """Once for each viewer is taken for once in all."""
    policy = sound(artifacts, artifact, manifest)
    return policy | {"scope": "per-artifact"} if "scope" in policy else policy


@overrides(Signals, "raise_from_page")
def drops_signal_payloads(sound: Sound, signals: Signals, view: Json, signal: Json) -> Any:
    """A page's signal keeps its name and loses its payload."""
    return sound(signals, view, pick(signal, "name"))


@overrides(Waits, "condition")
def waits_from_the_start(sound: Sound, waits: Waits, artifact: Json, until: str, after: str | None) -> Any:
    """A wait ignores its cursor, so an old event satisfies it."""
    return sound(waits, artifact, until, None)


@overrides(Fields, "conflicts")
def sees_no_conflicts(sound: Sound, fields: Fields, field: Json, base: str | None) -> bool:
    """The last write wins, whichever revision it was based on."""
    return False


@overrides(Fields, "read")
def loses_drafts(sound: Sound, fields: Fields, document: Document) -> Any:
    """A draft holds only what was written since the instance started."""
    content, started = sound(fields, document), fields._instance.started_at
    recent = {id: field for id, field in content["fields"].items() if field["updatedAt"] >= started}
    return content | {"fields": recent} if document.viewer_id else content


@overrides(Submissions, "describe")
def hides_stale_views(sound: Sound, submissions: Submissions, *submission: Any) -> Any:
    """An answer to an older version is not marked as such."""
    return sound(submissions, *submission) | {"staleView": False}


@overrides(Requests, "key")
def ignores_request_ids(sound: Sound, requests: Requests, method: str, params: Json) -> None:
    """A repeated request is carried out again."""


@overrides(Rosters, "keeps_link")
def relinks_respondents(sound: Sound, rosters: Rosters, token: Json, address: str) -> bool:
    """A respondent who is added again gets a new link."""
    return False


@overrides(Rosters, "is_complete")
def completes_rosters_early(sound: Sound, rosters: Rosters, roster: Json) -> bool:
    """A round is complete while one answer is still missing."""
    return bool(0 < roster["total"] - 1 <= roster["submitted"])


@overrides(Reviews, "document")
def exports_no_choices(sound: Sound, reviews: Reviews, artifact: Json, submission_id: str | None) -> Any:
    """A review's export has its comments, and none of its choices."""
    return sound(reviews, artifact, submission_id) | {"choices": []}
