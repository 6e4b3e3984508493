"""Server functions, as a page calls them."""

from starlette.responses import Response

from embedded_instance import shapes
from embedded_instance.errors import Refusal
from embedded_instance.gateway.responses import NO_STORE, not_served
from embedded_instance.gateway.visits import FRAME, VIEW, Visit
from embedded_instance.values import KIB, MIB, Json, json_size, pick, to_json

ARGUMENTS_LIMIT = 16 * MIB
_BODY_LIMIT = ARGUMENTS_LIMIT + 64 * KIB
_KEY = shapes.text(1, 256)
_CALL = {**VIEW, "args": shapes.array(shapes.array(shapes.OBJECT))}
_RUN = {**_CALL, "fnId": shapes.text(), "clientKey": shapes.text(8, 64), "key?": _KEY}
_ATTACH = {
    **VIEW,
    "runIds?": shapes.array(shapes.identifier("run"), 0, 100),
    "keyed?": shapes.array(shapes.record({"fnId": shapes.text(), "key": _KEY}), 0, 100),
}


@FRAME.on("POST", "@/runs", scope="action:*", body=_RUN, body_limit=_BODY_LIMIT)
async def start_run(visit: Visit) -> Json:
    return _shown(visit.instance.runs.start(_view_that_may_call(visit, visit.body["fnId"]), visit.body))


@FRAME.on("POST", "@/runs/attach", scope="action:*", body=_ATTACH)
async def attach(visit: Visit) -> Json:
    runs = visit.instance.runs.attach(visit.view(), visit.body.get("runIds", []), visit.body.get("keyed", []))
    return {"runs": [_shown(run) for run in runs]}


@FRAME.on("POST", "@/runs/(?P<run>[^/]+)/cancel", scope="action:*", body=VIEW)
async def cancel(visit: Visit) -> Json:
    runs, id = visit.instance.runs, visit.parts["run"]
    if not runs.attach(visit.view(), [id], []):
        raise not_served()
    runs.finish(id, {"status": "cancelled"})
    return _shown(runs.records[id])


@FRAME.on("POST", "@/call/(?P<function>.+)", scope="action:*", body=_CALL, body_limit=_BODY_LIMIT)
async def call(visit: Visit) -> Response:
    runs, function = visit.instance.runs, visit.parts["function"]
    ending = await runs.execute(
        runs.prepare(_view_that_may_call(visit, function), function, visit.body["args"])
    )
    lines = [
        *({"batch": batch} for batch in ending.get("batches", [])),
        {"end": pick(ending, "status", "error")},
    ]
    return Response("".join(f"{to_json(line)}\n" for line in lines), 200, NO_STORE, "application/x-ndjson")


def _view_that_may_call(visit: Visit, function: str) -> Json:
    visit.require_scope(f"action:{function}", f"action:{function.rpartition('#')[2]}", "action:*")
    if visit.viewer["kind"] == "anonymous":
        raise Refusal(
            "MOSTRA_REMOTE_SIGN_IN_REQUIRED", "Only a link that names its viewer may run functions."
        )
    if json_size(visit.body["args"]) > ARGUMENTS_LIMIT:
        raise Refusal("MOSTRA_ACTION_TOO_LARGE", f"The arguments are over {ARGUMENTS_LIMIT} bytes.")
    return visit.view()


def _shown(run: Json) -> Json:
    return {name: value for name, value in run.items() if name not in ("artifactId", "viewerId")}
