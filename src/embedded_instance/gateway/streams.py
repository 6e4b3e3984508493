"""Events for pages: by long poll, or as a stream."""

import time
from collections.abc import AsyncIterator

import anyio
from starlette.responses import Response, StreamingResponse

from embedded_instance import shapes
from embedded_instance.fields import Document
from embedded_instance.gateway.responses import NO_STORE, malformed, not_served
from embedded_instance.gateway.sessions import TICKET_SECONDS
from embedded_instance.gateway.visits import FRAME, SHELL, Visit
from embedded_instance.values import Json, given, pick, timestamp, to_json

IDLE_SECONDS = 15
_SHARED = ["version.published", "state.*"]
_PERSONAL = ["draft.*", "view.*", "signal.*", "submission.*", "action.*", "review.*"]


@FRAME.on("POST", "@/ticket", body={"purpose?": shapes.one_of("stream", "socket")})
async def stream_ticket(visit: Visit) -> Json:
    ticket = visit.instance.gateway.stream_tickets.issue(visit.session, visit.session)
    return {"ticket": ticket, "expiresAt": timestamp(time.time() + TICKET_SECONDS)}


@FRAME.on("GET", "@/events/poll", streams=True)
@SHELL.on("GET", "@/events/poll", streams=True)
async def poll(visit: Visit) -> Json:
    view, after = visit.view(), _resume_cursor(visit)
    seconds = int(visit.query("wait", shapes.matching("1?[0-9]|2[0-5]"), "25"))
    if after is None:
        now = snapshot(visit, view)
        return {"cursor": now["cursor"], "events": [], "snapshot": now}
    page = await _next_page(visit, view, after, seconds)
    visit.instance.links.require_live(visit.instance.links.tokens[visit.token["id"]])
    return page


@FRAME.on("GET", "@/events", streams=True)
@SHELL.on("GET", "@/events", streams=True)
async def stream(visit: Visit) -> Response:
    site = visit.site
    needs_ticket = site.frame_of and site.mode == "worker" and "ticket" not in visit.request.query_params
    if needs_ticket or not site.entrance.streams:
        raise not_served(503)
    messages = _messages(visit, visit.view(), _resume_cursor(visit))
    return StreamingResponse(messages, 200, {**NO_STORE, "x-accel-buffering": "no"}, "text/event-stream")


def snapshot(visit: Visit, view: Json) -> Json:
    instance, draft = visit.instance, Document(view["artifactId"], view["viewerId"])
    state = instance.fields.read(Document(view["artifactId"]))
    state["fields"] = {id: without_others(field, "updatedBy", view) for id, field in state["fields"].items()}
    submission = instance.submissions.closed_by(*draft) or instance.submissions.latest_of(*draft)
    return given(
        cursor=str(instance.events.newest()),
        viewer=visit.viewer,
        draft=instance.fields.read(draft) | {"epoch": instance.submissions.epoch(*draft)},
        state=state | {"epoch": 1},
        submission=submission and instance.submissions.receipt(submission),
        latest=pick(instance.artifacts.version(visit.artifact), "id", "number"),
    )


def without_others(item: Json, member: str, view: Json) -> Json:
    """The item, less what would tell this viewer who else wrote it."""
    actor = item.get(member, {})
    if actor.get("kind") != "viewer" or actor["id"] == view["viewerId"]:
        return item
    return {key: value for key, value in item.items() if key != "causation"} | {member: {"kind": "viewer"}}


def may_see(visit: Visit, view: Json, event: Json) -> bool:
    instance, payload = visit.instance, event["payload"]
    if event["type"].startswith(("version.", "state.")):
        return True
    if "submissionId" in payload:
        whose = instance.submissions.records[payload["submissionId"]]["viewer"]["id"]
    elif "runId" in payload:
        whose = instance.runs.records[payload["runId"]]["viewerId"]
    else:
        whose = payload.get("viewerId") or event["actor"].get("id")
    return bool(whose == view["viewerId"])


async def _next_page(visit: Visit, view: Json, after: int, seconds: float) -> Json:
    """Waits for events that the page may see. The page is empty if time ran out or the link died."""
    events, filter = visit.instance.events, {"artifacts": [view["artifactId"]], "types": _SHARED + _PERSONAL}
    with anyio.move_on_after(seconds):
        while _link_lives(visit):
            page = events.read(filter, after, 100)
            after = int(page["cursor"])
            if seen := [
                without_others(each, "actor", view) for each in page["events"] if may_see(visit, view, each)
            ]:
                return {"cursor": str(after), "events": seen}
            if not page["events"]:
                await events.grown()
    return {"cursor": str(after), "events": []}


async def _messages(visit: Visit, view: Json, after: int | None) -> AsyncIterator[str]:
    yield "retry: 2000\n\nevent: ready\ndata: {}\n\n"
    if after is None:
        now = snapshot(visit, view)
        after = int(now["cursor"])
        yield _message("snapshot", now)
    while _link_lives(visit):
        visit.instance.note_activity()
        page = await _next_page(visit, view, after, IDLE_SECONDS)
        after = int(page["cursor"])
        yield "".join(_message("mostra", event) for event in page["events"]) or ": idle\n\n"


def _message(name: str, data: Json) -> str:
    return f"id: {data['cursor']}\nevent: {name}\ndata: {to_json(data)}\n\n"


def _link_lives(visit: Visit) -> bool:
    return visit.instance.links.is_live(visit.instance.links.tokens[visit.token["id"]])


def _resume_cursor(visit: Visit) -> int | None:
    named = visit.request.query_params.getlist("cursor") + visit.request.headers.getlist("last-event-id")
    try:
        return max((int(shapes.CURSOR(each, "the cursor")) for each in named), default=None)
    except shapes.Mismatch as mismatch:
        raise malformed(str(mismatch)) from None
