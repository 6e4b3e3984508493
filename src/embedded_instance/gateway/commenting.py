"""Review threads, as the shell sees them."""

from pathlib import Path

from starlette.responses import Response

from embedded_instance import shapes
from embedded_instance.gateway.responses import NO_STORE, not_served
from embedded_instance.gateway.visits import SHELL, VIEW, Visit
from embedded_instance.reviews import peer_key
from embedded_instance.values import Json, pick


def _numbers(*names: str) -> shapes.Shape:
    return shapes.record(dict.fromkeys(names, shapes.NUMBER))


_ANCHOR = shapes.record(
    {
        "selectors?": shapes.array(shapes.OBJECT, 0, 4),
        "rect?": _numbers("x", "y", "width", "height"),
        "viewport?": _numbers("width", "height", "dpr"),
        **dict.fromkeys(("point?", "scroll?"), _numbers("x", "y")),
        **dict.fromkeys(("reviewId?", "label?", "reviewSetId?", "candidateId?"), shapes.STRING),
        **dict.fromkeys(("page?", "provider?", "frames?", "slide?", "time?"), shapes.ANYTHING),
    }
)
_COMMENT = {
    **VIEW,
    "commentId": shapes.identifier("cmt"),
    "text": shapes.text(1, 10000),
    "mentions?": shapes.array(shapes.record({"key": shapes.text()}), 0, 100),
}
_THREAD = {**_COMMENT, "threadId": shapes.identifier("thr"), "anchor": _ANCHOR}
_STATUS = {**VIEW, "status": shapes.one_of("open", "resolved")}


@SHELL.on("GET", "@/review/threads", scope="review")
async def list_threads(visit: Visit) -> Json:
    reviews, view = visit.instance.reviews, visit.view()
    return {
        "threads": [_shown(visit, thread) for thread in reviews.visible(view)],
        "people": [_peer(visit, person) for person in reviews.people(view)],
        "writable": not visit.instance.submissions.closed_by(view["artifactId"], view["viewerId"]),
    }


@SHELL.on("POST", "@/review/threads", scope="review", body=_THREAD)
async def start_thread(visit: Visit) -> Json:
    return _shown(visit, visit.instance.reviews.start(visit.view(), visit.body))


@SHELL.on("POST", "@/review/threads/(?P<thread>[^/]+)/comments", scope="review", body=_COMMENT)
async def reply(visit: Visit) -> Json:
    return _shown(visit, visit.instance.reviews.reply(visit.view(), visit.parts["thread"], visit.body))


@SHELL.on("POST", "@/review/threads/(?P<thread>[^/]+)/status", scope="review", body=_STATUS)
async def set_status(visit: Visit) -> Json:
    return _shown(
        visit, visit.instance.reviews.set_status(visit.view(), visit.parts["thread"], visit.body["status"])
    )


@SHELL.on("GET", "@/review/threads/(?P<thread>[^/]+)/crop", scope="review")
async def crop(visit: Visit) -> Response:
    path = visit.instance.reviews.find(visit.view(), visit.parts["thread"])["crop"]["path"]
    if not path:
        raise not_served()
    return Response(Path(path).read_bytes(), 200, NO_STORE, "image/png")


def _shown(visit: Visit, thread: Json) -> Json:
    crop = thread["crop"]
    shown = pick(thread, "id", "versionId", "status", "anchor") | {
        "version": visit.instance.artifacts.versions[thread["versionId"]]["number"],
        "createdAt": thread["messages"][0]["at"],
        "messages": [_message(visit, message) for message in thread["messages"]],
        "crop": pick(crop, "state", "width", "height") if crop["path"] else pick(crop, "state", "reason"),
    }
    if thread["status"] == "resolved":
        shown["resolved"] = {"at": thread["statusAt"], "by": _peer(visit, thread["statusBy"])}
    return shown


def _message(visit: Visit, message: Json) -> Json:
    mentions = [_peer(visit, person) for person in message.get("mentions", [])]
    return (
        message | {"author": _peer(visit, message["author"])} | ({"mentions": mentions} if mentions else {})
    )


def _peer(visit: Visit, viewer: Json) -> Json:
    identity = {"key": peer_key(visit.artifact_id, viewer), "self": viewer["id"] == visit.session["viewerId"]}
    return identity | pick(viewer, "kind", "name", "verified")
