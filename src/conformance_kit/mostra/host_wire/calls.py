"""The params of notifications and port requests, and the results that a delivery carries."""

from typing import Annotated, Any, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from conformance_kit.mostra.host_wire.common import (
    Artifact,
    ArtifactId,
    ArtifactSummary,
    Count,
    Cursor,
    DeliveryId,
    Described,
    Diagnostic,
    Digest,
    Event,
    Ordinal,
    Origin,
    Policy,
    Revision,
    RunId,
    SubmissionId,
    Text,
    ThreadId,
    Timestamp,
    Url,
    VersionId,
    Viewer,
    ViewerId,
    ViewId,
)

DeliveryState = Literal["pending", "delivered", "rejected", "undeliverable"]


class Delivery(TypedDict):
    deliveryId: DeliveryId
    owner: str
    state: DeliveryState
    attempts: Count
    reason: NotRequired[str]
    waiting: NotRequired[Literal[True]]
    updatedAt: Timestamp


class Submission(TypedDict):
    id: SubmissionId
    at: Timestamp
    epoch: Ordinal
    previous: NotRequired[SubmissionId]
    policy: Policy
    channel: Literal["shell", "artifact"]
    viewer: Viewer
    versionId: VersionId
    version: Ordinal
    viewId: ViewId
    staleView: bool
    latestVersion: NotRequired[Ordinal]
    draftRevision: Revision
    stateRevision: NotRequired[Revision]
    digest: Digest
    delivery: DeliveryState
    deliveries: list[Delivery]
    origin: NotRequired[Origin]


class ResultField(Described):
    id: Text
    scope: Literal["viewer", "artifact"]


class Choice(TypedDict):
    reviewSetId: Text
    candidateId: Text
    label: NotRequired[str]


class Message(TypedDict):
    author: Viewer
    at: Timestamp
    text: Text
    id: NotRequired[str]
    mentions: NotRequired[list[Viewer]]


class Crop(TypedDict):
    path: str
    width: Count
    height: Count
    state: NotRequired[Literal["pending", "captured", "failed"]]
    reason: NotRequired[str]


class Comment(TypedDict):
    threadId: ThreadId
    status: Literal["open", "resolved"]
    messages: list[Message]
    anchor: dict[str, Any]
    crop: Crop
    versionId: NotRequired[VersionId]


class Orphan(TypedDict):
    id: Text
    label: NotRequired[str]
    value: Any
    fromVersion: Ordinal


class Action(TypedDict):
    runId: RunId
    action: Text
    status: Text
    at: Timestamp


class Signal(TypedDict):
    name: Text
    at: Timestamp
    payload: NotRequired[Any]


class Results(TypedDict):
    artifact: Artifact
    submission: Submission
    answers: dict[str, Any]
    fields: list[ResultField]
    state: NotRequired[dict[str, Any]]
    choices: list[Choice]
    comments: list[Comment]
    orphaned: list[Orphan]
    actions: Annotated[list[Action], Field(max_length=100)]
    signals: Annotated[list[Signal], Field(max_length=100)]
    signalsOmitted: NotRequired[Count]
    signalsCompacted: NotRequired[Literal[True]]


class Notify(TypedDict):
    subscriptionId: Text
    events: Annotated[list[Event], Field(min_length=1, max_length=100)]
    cursor: Cursor
    compacted: NotRequired[Diagnostic]


class AboutArtifact(TypedDict):
    artifactId: ArtifactId


class AboutViewer(AboutArtifact):
    viewerId: ViewerId


class Deliver(AboutArtifact):
    kind: Literal["submission"]
    deliveryId: DeliveryId
    submissionId: SubmissionId
    attempt: Ordinal
    results: Results


class DraftMirror(AboutViewer):
    kind: Literal["draft"]
    epoch: Ordinal
    revision: Revision
    fields: dict[str, Any]


class ResolveIdentity(AboutArtifact):
    via: Literal["local", "tailnet", "token"]
    headers: dict[str, str]


class AskPolicy(TypedDict):
    artifact: ArtifactSummary


class Activated(AboutArtifact):
    control: Text
    viewer: Viewer
    viewId: ViewId
    detail: NotRequired[dict[str, str]]


class GetSecret(AboutArtifact):
    name: Text


class AskBase(AboutArtifact):
    listener: Literal["shell", "artifact"]
    local: Url


class ThreadMirror(AboutViewer):
    kind: Literal["thread"]
    thread: Comment


class ChoiceMirror(AboutViewer):
    kind: Literal["choice"]
    reviewSetId: Text
    candidateId: NotRequired[Text]
    label: NotRequired[str]


class Screenshot(AboutViewer):
    versionId: VersionId
    viewId: ViewId
    threadId: ThreadId
    anchor: dict[str, Any]
