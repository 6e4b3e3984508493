"""Opening a link: the exchange for a shell session, the frame's ticket, and the way into the frame."""

from starlette.responses import RedirectResponse, Response

from embedded_instance import shapes
from embedded_instance.errors import Refusal
from embedded_instance.gateway.files import bootstrap_page
from embedded_instance.gateway.responses import NO_STORE, json_response, not_served
from embedded_instance.gateway.visits import FRAME, SHELL, Visit
from embedded_instance.links import place_of
from embedded_instance.ports import PortFailure
from embedded_instance.values import Json, given, pick

_EXCHANGE = {
    "token?": shapes.ANYTHING,
    "replace?": shapes.BOOLEAN,
    "browser?": shapes.matching("[A-Za-z0-9_-]{16,64}"),
}


@SHELL.on("POST", "~/session", scope=None, guarded=True, body=_EXCHANGE)
async def exchange(visit: Visit) -> Json | Response:
    sessions, links = visit.instance.gateway.sessions, visit.instance.links
    visit.token = token = await offered_token(visit)
    held = [each for each in sessions.presented(visit) if links.is_live(links.tokens[each["tokenId"]])]
    if same := [session for session in held if session["tokenId"] == token["id"]]:
        visit.session = same[0]
        return await shell_session(visit)
    if held and not visit.body.get("replace"):
        raise Refusal(
            "MOSTRA_HYGIENE_SESSION_CONFLICT",
            "This browser has a session of another link to this artifact. Send replace: true to switch.",
            current=_terms(visit, links.tokens[held[0]["tokenId"]]),
            offered=_terms(visit, token),
        )
    visit.session = sessions.create(
        visit, token["id"], token.get("viewerId") or (await identify(visit))["id"]
    )
    response = json_response(_shell_session(visit))
    if not visit.site.entrance.hosted:
        sessions.set_cookie(response, visit, visit.session)
    return response


async def offered_token(visit: Visit) -> Json:
    token = visit.instance.links.with_secret(visit.body.get("token"))
    if not token or not visit.artifact_id or place_of(token) != visit.place:
        raise visit.instance.gateway.guesses.wrong(visit, "link")
    visit.instance.links.require_live(token)
    await visit.site.entrance.confirm()
    if token["address"] != visit.site.entrance.address:
        raise Refusal("MOSTRA_HYGIENE_TOKEN_REVOKED", "This link is not for this address, or no longer is.")
    return token


async def identify(visit: Visit) -> Json:
    """The viewer behind a link that names nobody."""
    instance, entrance = visit.instance, visit.site.entrance
    person = None
    if not instance.ports.absent("identity"):
        params = {"artifactId": visit.artifact_id, "via": entrance.via, "headers": headers_for_host(visit)}
        try:
            person = await instance.ports.ask(
                "identity.resolve", params, shapes.either(shapes.NULL, shapes.PERSON)
            )
        except PortFailure as failure:
            person = when_identity_fails(failure)
    if person:
        return instance.viewers.named("host", **person)
    return entrance.unnamed_viewer(visit.token, visit.request.headers)


def when_identity_fails(failure: PortFailure) -> Json | None:
    raise Refusal("MOSTRA_HOST_IDENTITY_UNAVAILABLE", f"Nobody can say who you are: {failure}.")


def headers_for_host(visit: Visit) -> Json:
    headers = visit.request.headers
    names = (name for name in headers if name != "cookie" and not name.startswith("x-mostra-"))
    return {name: ", ".join(headers.getlist(name)) for name in names}


@SHELL.on("GET", "~/session")
async def shell_session(visit: Visit) -> Json:
    return _shell_session(visit)


@SHELL.on("POST", "~/ticket", body={"version?": shapes.integer(1)})
async def frame_ticket(visit: Visit) -> Json:
    instance, artifact = visit.instance, visit.artifact
    version = version_to_show(visit)
    frame = await visit.site.entrance.frame(artifact["id"])
    view = await instance.views.open(artifact, version, visit.token, visit.viewer)
    content = pick(view, "tokenId", "viewerId", "versionId") | {"site": frame}
    ticket = instance.gateway.frame_tickets.issue(visit.session, content)
    worker = frame.mode == "worker"
    return given(
        **pick(view, "artifactId", "submitChannels", "controls"),
        viewId=view["id"],
        version=pick(version, "id", "number"),
        latest=pick(instance.artifacts.version(artifact), "id", "number"),
        policy=artifact["policy"],
        target="live",
        artifactOrigin=frame.origin,
        src=f"{frame.origin}/_mostra/enter{'#t' if worker else '?ticket'}={ticket}",
        follow=visit.session.get("follow", False),
        pinned="version" in visit.token,
        mode="worker" if worker else None,
    )


def version_to_show(visit: Visit) -> Json:
    pinned = visit.token.get("version")
    wanted = visit.body.get("version", pinned)
    if pinned not in (None, wanted):
        raise Refusal("MOSTRA_HYGIENE_SCOPE_DENIED", f"This link opens version {pinned} only.")
    return visit.instance.artifacts.version(visit.artifact, wanted)


@SHELL.on("POST", "@/follow", body={"follow": shapes.BOOLEAN})
async def follow(visit: Visit) -> Json:
    visit.instance.gateway.sessions.save(visit.session | visit.body)
    return visit.body


@FRAME.on("GET", "~/enter", scope=None, guarded=True)
async def enter_by_navigation(visit: Visit) -> Response:
    query = visit.request.query_params
    if visit.site.mode == "worker":
        if "ticket" in query:
            raise not_served()
        return bootstrap_page(visit)
    if visit.request.headers.get("sec-fetch-site") == "cross-site":
        raise Refusal("MOSTRA_HYGIENE_ORIGIN_REFUSED", "Only this artifact's shell may frame it.")
    response = RedirectResponse("/", 303, NO_STORE)
    visit.instance.gateway.sessions.set_cookie(response, visit, _enter(visit, query.get("ticket")))
    return response


@FRAME.on("POST", "~/enter", scope=None, guarded=True, body={"ticket?": shapes.ANYTHING})
async def enter_by_script(visit: Visit) -> Json:
    if visit.site.mode != "worker":
        raise not_served()
    session = _enter(visit, visit.body.get("ticket"))
    return {"session": session["secret"], "shellOrigin": visit.site.entrance.shell.origin}


@FRAME.on("GET", "~/session")
async def frame_session(visit: Visit) -> Json:
    entrance = visit.site.entrance
    return {
        "csrf": visit.session["csrf"],
        "artifactId": visit.artifact_id,
        "shellOrigin": entrance.shell.origin,
        "scopes": visit.token["scopes"],
        "viewer": visit.viewer,
        "version": pick(visit.instance.artifacts.versions[visit.session["versionId"]], "id", "number"),
        "mode": visit.site.mode,
        "streams": entrance.streams,
    }


def _enter(visit: Visit, secret: object) -> Json:
    gateway, links = visit.instance.gateway, visit.instance.links
    ticket = gateway.frame_tickets.redeem(secret)
    if not ticket or ticket["site"] is not visit.site:
        raise gateway.guesses.wrong(visit, "ticket")
    links.require_live(links.tokens[ticket["tokenId"]])
    # Another tab may be using the browser's session, and its CSRF token has to stay good.
    whose = pick(ticket, "tokenId", "viewerId")
    held = [session for session in gateway.sessions.presented(visit) if session.items() >= whose.items()]
    session = held[0] if held else gateway.sessions.create(visit, ticket["tokenId"], ticket["viewerId"])
    gateway.sessions.save(session | pick(ticket, "versionId"))
    return session


def _shell_session(visit: Visit) -> Json:
    title = visit.instance.artifacts.version(visit.artifact)["manifest"]["title"]
    hosted = {"session": visit.session["secret"], "hosted": True} if visit.site.entrance.hosted else {}
    return {
        "csrf": visit.session["csrf"],
        "artifact": {"id": visit.artifact_id, "title": title},
        **pick(visit.token, "scopes", "expiresAt", "version"),
        **hosted,
    }


def _terms(visit: Visit, token: Json) -> Json:
    viewer = visit.instance.viewers.records.get(token.get("viewerId", ""))
    return pick(token, "scopes", "expiresAt", "version") | (
        {"personal": True, **pick(viewer, "name")} if viewer else {}
    )
