"""What an instance sends to a host: results, notifications, port requests and errors.

The shapes follow the rules by which Mostra's SDKs validate. An optional member is absent and never null,
times are UTC with a "Z", cursors and revisions are decimal strings, and unknown members are allowed.
"""

from typing import Any

from pydantic import TypeAdapter
from typing_extensions import TypedDict

from conformance_kit.mostra.host_wire import answers, calls, common

#: A method's result, the params of a notification or port request, or a JSON-RPC error.
Emitted = TypedDict(
    "Emitted",
    {
        "error": common.Error,
        "mostra/initialize": answers.Initialized,
        "mostra/shutdown": answers.Empty,
        "instance/status": answers.Status,
        "artifact/publish": answers.Receipt,
        "artifact/get": answers.ArtifactDetail,
        "artifact/list": answers.ArtifactList,
        "view/url": common.Link,
        "view/default": common.Link,
        "view/rotate": common.Link,
        "view/revoke": answers.Empty,
        "results/get": calls.Results | answers.MarkdownResults,
        "wait": answers.Satisfied | answers.StillWaiting,
        "state/get": answers.State,
        "state/patch": answers.MutationResult,
        "events/read": common.Page,
        "events/subscribe": answers.Subscribed,
        "events/ack": answers.Empty,
        "events/unsubscribe": answers.Empty,
        "secret/set": answers.Secret,
        "secret/list": answers.SecretList,
        "secret/delete": answers.SecretDeleted,
        "roster/add": answers.RosterAdded,
        "roster/get": answers.Roster,
        "review/export": answers.ReviewExport,
        "share/start": answers.Share,
        "share/stop": answers.SharesStopped,
        "share/list": answers.ShareList,
        "remote/login": answers.Login,
        "remote/login.wait": answers.SignedIn | answers.LoginPending,
        "events/notify": calls.Notify,
        "port/submissions.deliver": calls.Deliver,
        "port/drafts.mirror": calls.DraftMirror,
        "port/identity.resolve": calls.ResolveIdentity,
        "port/trustedControls.policy": calls.AskPolicy,
        "port/trustedControls.activated": calls.Activated,
        "port/secrets.get": calls.GetSecret,
        "port/addressing.externalBase": calls.AskBase,
        "port/reviews.mirror": calls.ThreadMirror | calls.ChoiceMirror,
        "port/capture.screenshot": calls.Screenshot,
    },
    total=False,
)
EMITTED = TypeAdapter(Emitted)


def schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **EMITTED.json_schema(),
        "title": "What a Mostra instance sends to a host",
        "description": (
            "Validate {METHOD: value}, where the value is that method's result, or the params of that"
            ' notification or port request. Validate a JSON-RPC error as {"error": value}.'
        ),
        "additionalProperties": False,
    }
