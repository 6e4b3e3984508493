"""Who is behind a link."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from conformance_kit.engine.checks import expect, present, require
from conformance_kit.engine.suite import scenario
from conformance_kit.mostra.document import Document
from conformance_kit.mostra.scenarios.samples import ADA, EPOCHS, GRACE
from conformance_kit.mostra.tunnels import tunnel_variables

if TYPE_CHECKING:
    from conformance_kit.mostra.artifact import Artifact
    from conformance_kit.mostra.host import Host
    from conformance_kit.mostra.viewer import Channel, Viewer
    from conformance_kit.mostra.wire import StoredIdentity

VISITOR = {"x-forwarded-user": ADA["ref"], "cookie": "elsewhere=1", "x-mostra-csrf": "not-for-the-host"}
MISREPORTED = "the store's `answer` is not what the identity port gave the instance"


@scenario(
    "ports.identity",
    covers="HO-01 H-05 H-14 HO-05",
    catches="instance-leaks-cookies instance-ignores-tailnet-logins",
)
async def identity(host: Host) -> None:
    """The host decides who is behind a link that names nobody, and never sees a credential."""
    await host.start()
    artifact = await host.publish(policy=EPOCHS)
    viewer = await artifact.viewer(headers=VISITOR)
    submitter = await _submitter(artifact, viewer, "Ada")
    if not host.serves("identity"):
        submitter.expect("local-viewer", "kind", equals="local", likely="the host hides its identity port")
        return

    calls = (await host.store()).identity
    likely = "the identity port is not registered, or its calls are not kept in the store"
    call = present("port-asked", calls[-1] if calls else None, "an identity call in the store", likely=likely)
    require("answer-reported", call.answered, "an `answer`, be it null", call.to_wire())
    _expect_viewer(submitter, call, otherwise={"kind": "local"})
    expect("via-local", call.via, equals="local", what="the call's via")
    likely = "the store must list the names of all headers that the port was given, in lower case"
    require(
        "headers-passed", "x-forwarded-user" in call.headers, "x-forwarded-user", call.headers, likely=likely
    )
    credentials = [name for name in call.headers if name == "cookie" or name.startswith("x-mostra-")]
    expect("no-credentials", credentials, equals=[], what="credentials among the headers")

    named = await artifact.viewer(headers=VISITOR, viewer=GRACE)
    asked = len((await host.store()).identity)
    expect("not-asked-for-named-link", asked, equals=len(calls), what="identity calls")
    submitter = await _submitter(artifact, named, "Grace", viewer.channel)
    _expect_members("link-names-viewer", submitter, {"kind": "token", "ref": GRACE["ref"]})

    await _through_shares(host)
    if host.has("faults"):
        await _when_scripted(host, artifact, viewer.channel)


async def _through_shares(host: Host) -> None:
    await host.stop()
    # Plain ASCII, since a host in an ASCII locale may be unable to put anything else in a variable.
    await host.start(env=tunnel_variables(ADA["ref"], ADA["name"]))
    artifact = await host.publish(policy=EPOCHS)

    _, submitter, call = await _visit_share(artifact, "tailnet")
    expect("via-tailnet", call.via, equals="tailnet", what="the call's via")
    require("login-passed", "tailscale-user-login" in call.headers, "tailscale-user-login", call.headers)
    _expect_viewer(submitter, call, otherwise={"kind": "tailnet", "ref": ADA["ref"]})

    share, submitter, call = await _visit_share(artifact, "cloudflare")
    expect("via-token", call.via, equals="token", what="the call's via")
    _expect_viewer(submitter, call, otherwise={"kind": "token", "ref": f"link:{share.text('tokenId')}"})


async def _visit_share(artifact: Artifact, via: str) -> tuple[Document, Document, StoredIdentity]:
    """Answers through a share. Gives the share, the submission's viewer and the identity call."""
    host = artifact.host
    before = len((await host.store()).identity)
    share = await artifact.call("share/start", via=via, limit_ms=120_000)
    submitter = await _submitter(artifact, await host.link(share.text("url")).open(), via)
    calls = (await host.store()).identity[before:]
    await host.call("share/stop", {"shareId": share.text("shareId")})
    expected = f"an identity call for the visitor of the {via} share"
    likely = "the store is emptied by harness/stop, or the port is not registered again on a later start"
    return share, submitter, present("asked-for-share", calls[-1] if calls else None, expected, likely=likely)


async def _when_scripted(host: Host, artifact: Artifact, channel: Channel) -> None:
    await host.script("identity", "fail")
    likely = "when the host cannot tell who it is, the port must fail rather than answer null"
    refusal = await (await artifact.link()).refusal("closed-on-failure", VISITOR, likely=likely)
    refusal.expect_refusal("unavailable", 503, "MOSTRA_HOST_IDENTITY_UNAVAILABLE")

    await host.script("identity", None)
    submitter = await _submitter(artifact, await artifact.viewer(headers=VISITOR), "local", channel)
    submitter.expect(
        "nobody-is-local", "kind", equals="local", likely="a scripted null is taken for no script"
    )


async def _submitter(
    artifact: Artifact, viewer: Viewer, name: str, channel: Channel | None = None
) -> Document:
    """Answers, and gives the viewer that the instance recorded."""
    await viewer.answer({"name": name}, channel=channel)
    return (await artifact.results()).part("submission.viewer")


def _expect_viewer(submitter: Document, call: StoredIdentity, *, otherwise: Mapping[str, str]) -> None:
    named = {"kind": "host", "ref": call.answer.ref} if call.answer else otherwise
    _expect_members("viewer-as-answered", submitter, named, likely=MISREPORTED)


def _expect_members(
    check: str, submitter: Document, members: Mapping[str, str], likely: str | None = None
) -> None:
    observed = {name: submitter.get(name) for name in members}
    expect(check, observed, equals=members, what="the submission's viewer", likely=likely)
