"""The results of the host protocol's methods."""

from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from conformance_kit.mostra.host_wire.common import (
    Actor,
    ArtifactId,
    ArtifactSummary,
    Count,
    Cursor,
    Described,
    Diagnostic,
    Event,
    Link,
    Ordinal,
    Policy,
    RelatedArtifact,
    Revision,
    ShareId,
    SubmissionId,
    Text,
    Timestamp,
    Titled,
    TokenId,
    Url,
    VersionId,
    VersionSummary,
    ViewerId,
)


class Empty(TypedDict):
    pass


class Instance(TypedDict):
    version: Text
    home: Text
    platform: Text
    pid: Ordinal
    mode: Literal["host", "daemon"]


class Capabilities(TypedDict):
    methods: list[str]
    notifications: list[str]
    ports: list[str]


class Initialized(TypedDict):
    revision: Text
    instance: Instance
    capabilities: Capabilities
    warnings: list[Diagnostic]


class Share(TypedDict):
    shareId: ShareId
    artifactId: ArtifactId
    via: Literal["tailnet", "funnel", "cloudflare", "remote"]
    url: NotRequired[Url]
    hostname: Text
    artifactOrigin: NotRequired[Url]
    mode: Literal["cookie", "worker"]
    tokenId: TokenId
    startedAt: Timestamp
    expiresAt: NotRequired[Timestamp]
    state: Literal["active", "stopped"]
    stoppedAt: NotRequired[Timestamp]
    stopReason: NotRequired[Literal["stopped", "expired", "revoked", "tunnel", "restart"]]


class SharesStopped(TypedDict):
    stopped: list[Share]


class ShareList(TypedDict):
    shares: list[Share]


class ArtifactOrigin(TypedDict):
    artifactId: ArtifactId
    origin: Url


class Gateway(TypedDict):
    bind: Text
    shell: Url
    artifacts: list[ArtifactOrigin]


class DeliveryTotals(TypedDict):
    owner: str
    connected: bool
    pending: Count
    delivered: Count
    rejected: Count
    undeliverable: Count


class Status(TypedDict):
    instance: Instance
    startedAt: Timestamp
    socket: Text
    connections: Count
    processes: list[dict[str, Any]]
    gateway: NotRequired[Gateway]
    deliveries: NotRequired[list[DeliveryTotals]]
    shares: NotRequired[list[Share]]


class Receipt(TypedDict):
    artifactId: ArtifactId
    versionId: VersionId
    version: Ordinal
    cursor: Cursor
    reused: bool
    url: NotRequired[Url]
    tokenId: NotRequired[TokenId]


class Manifest(Titled):
    id: NotRequired[ArtifactId]
    links: NotRequired[list[RelatedArtifact]]
    mode: NotRequired[Literal["spa"]]
    submission: NotRequired[Policy]


class ArtifactDetail(ArtifactSummary):
    manifest: Manifest
    versions: list[VersionSummary]


class ArtifactList(TypedDict):
    artifacts: list[ArtifactSummary]


class MarkdownResults(TypedDict):
    submissionId: SubmissionId
    markdown: str


class Satisfied(TypedDict):
    status: Literal["satisfied"]
    event: Event
    cursor: Cursor


class StillWaiting(TypedDict):
    status: Literal["still_waiting"]
    cursor: Cursor


class FieldState(Described):
    value: Any
    revision: Revision
    updatedAt: Timestamp
    updatedBy: NotRequired[Actor]


class State(TypedDict):
    revision: Revision
    fields: dict[str, FieldState]


class Conflict(TypedDict):
    id: Text
    revision: Revision
    value: NotRequired[Any]
    deleted: NotRequired[Literal[True]]
    updatedBy: NotRequired[Actor]
    updatedAt: NotRequired[Timestamp]


class MutationResult(TypedDict):
    revision: Revision
    applied: list[str]
    conflicts: list[Conflict]


class Subscribed(TypedDict):
    subscriptionId: Text
    cursor: Cursor


class Secret(TypedDict):
    name: Text
    scope: Literal["home", "artifact"]
    artifactId: NotRequired[ArtifactId]
    updatedAt: Timestamp


class SecretList(TypedDict):
    secrets: list[Secret]


class SecretDeleted(TypedDict):
    deleted: bool


class RespondentSubmission(TypedDict):
    id: SubmissionId
    at: Timestamp


class Respondent(TypedDict):
    ref: Text
    name: NotRequired[Text]
    email: NotRequired[Text]
    viewerId: ViewerId
    status: Literal["not-opened", "drafting", "submitted"]
    submissions: Count
    addedAt: Timestamp
    openedAt: NotRequired[Timestamp]
    activeAt: NotRequired[Timestamp]
    submission: NotRequired[RespondentSubmission]
    tokenId: NotRequired[TokenId]


class RosterCounts(TypedDict):
    total: Count
    notOpened: Count
    drafting: Count
    submitted: Count


class Roster(TypedDict):
    round: Ordinal
    complete: bool
    visibility: Literal["private", "counts", "names"]
    counts: RosterCounts
    respondents: list[Respondent]


class PersonalLink(TypedDict):
    ref: Text
    link: Link


class RosterAdded(TypedDict):
    roster: Roster
    links: list[PersonalLink]


class ReviewExport(TypedDict):
    format: Literal["md", "json"]
    threads: Count
    crops: Count
    content: NotRequired[str]
    path: NotRequired[str]


class Login(TypedDict):
    loginId: Text
    server: Url
    verificationUri: Url
    verificationUriComplete: NotRequired[Url]
    userCode: Text
    expiresAt: Timestamp


class Account(TypedDict):
    id: Text
    name: NotRequired[str]


class SignedIn(TypedDict):
    status: Literal["signed-in"]
    server: Url
    account: Account
    instanceId: Text


class LoginPending(TypedDict):
    status: Literal["pending"]
