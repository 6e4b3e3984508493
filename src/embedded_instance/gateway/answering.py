"""Answering: fields, signals, choices and submits."""

from embedded_instance import shapes, signals
from embedded_instance.fields import Document, Mutation, choice_of
from embedded_instance.gateway.streams import without_others
from embedded_instance.gateway.visits import FRAME, SHELL, VIEW, Visit
from embedded_instance.values import KIB, MIB, Json, pick
from embedded_instance.viewers import actor_of

_MUTATION = {**VIEW, "mutationId": shapes.identifier("mut"), "baseRevision": shapes.REVISION}
_FIELDS = {**_MUTATION, "scope": shapes.one_of("viewer", "artifact"), "ops": shapes.OPS}
_SUBMIT = {**VIEW, "expectedRevision": shapes.REVISION}
_SIGNAL = {**VIEW, "name": shapes.STRING, "payload?": shapes.ANYTHING}
_CHOICE = {
    **_MUTATION,
    "reviewSetId": shapes.matching("[A-Za-z0-9_-]{1,64}"),
    "candidateId": shapes.text(1, 256),
    "label?": shapes.text(0, 256),
}


@FRAME.on("POST", "@/fields", scope="draft", body=_FIELDS, body_limit=17 * MIB)
async def write_fields(visit: Visit) -> Json:
    view, ops = visit.view(), visit.body["ops"]
    if visit.body["scope"] == "artifact":
        return _mutate(visit, view, Document(visit.artifact_id), ops)
    if any(choice_of(op["id"], {}) for op in ops):
        visit.require_scope("review")
        visit.instance.submissions.require_channel(view, "artifact")
    return _mutate(visit, view, Document(visit.artifact_id, view["viewerId"]), ops)


@FRAME.on("POST", "@/submit", scope="submit", body={**_SUBMIT, "channel": shapes.one_of("artifact")})
async def submit_from_page(visit: Visit) -> Json:
    return await visit.instance.submissions.submit(visit.view(), visit.body["expectedRevision"], "artifact")


@SHELL.on("POST", "@/submit", scope="submit", body=_SUBMIT)
async def submit_from_shell(visit: Visit) -> Json:
    return await visit.instance.submissions.submit(visit.view(), visit.body["expectedRevision"], "shell")


@FRAME.on("POST", "@/signal", scope="signal", body=_SIGNAL, body_limit=6 * signals.PAYLOAD_LIMIT + KIB)
async def raise_signal(visit: Visit) -> Json:
    return {
        "cursor": visit.instance.signals.raise_from_page(visit.view(), pick(visit.body, "name", "payload"))
    }


@SHELL.on("POST", "@/review/choose", scope="review", body=_CHOICE)
async def choose(visit: Visit) -> Json:
    instance, view, body = visit.instance, visit.view(), visit.body
    instance.submissions.require_channel(view, "shell")
    draft = Document(visit.artifact_id, view["viewerId"])
    before = instance.fields.revision(draft)
    op = {"id": f"review.{body['reviewSetId']}.choice", "value": body["candidateId"], **pick(body, "label")}
    result = _mutate(visit, view, draft, [op])
    if instance.fields.revision(draft) != before:
        instance.views.announce_activation(view, "choose", pick(body, "reviewSetId", "candidateId"))
    return result


@SHELL.on("GET", "@/carry")
async def carry(visit: Visit) -> Json:
    instance = visit.instance
    number = int(visit.query("version", shapes.matching("[1-9][0-9]{0,8}")))
    version = instance.artifacts.version(visit.artifact, number)
    draft = instance.fields.read(Document(visit.artifact_id, visit.session["viewerId"]))["fields"]
    orphans = instance.results.orphans(visit.artifact_id, draft, version)
    return {"version": pick(version, "id", "number"), "orphans": orphans}


def _mutate(visit: Visit, view: Json, document: Document, ops: list[Json]) -> Json:
    body = visit.body
    mutation = Mutation(body["mutationId"], document, ops, body["baseRevision"], actor_of(view), view["id"])
    result = visit.instance.fields.mutate(mutation)
    return result | {"conflicts": [without_others(each, "updatedBy", view) for each in result["conflicts"]]}
