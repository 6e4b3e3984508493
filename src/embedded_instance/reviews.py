"""Review threads: comments that viewers pin to a page."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from embedded_instance import markdown
from embedded_instance.errors import Refusal
from embedded_instance.fields import Document, choices_in
from embedded_instance.home import write_file
from embedded_instance.values import KIB, Json, digest, json_size, pick, timestamp, to_json, utf8
from embedded_instance.viewers import actor_of

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

ANCHOR_LIMIT = 16 * KIB
THREAD_LIMIT = 1000
MESSAGE_LIMIT = 200


class Reviews:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.threads = instance.ledger.table("thread")
        self._participants = instance.ledger.table("thread-participant")

    def start(self, view: Json, request: Json) -> Json:
        if known := self.threads.get(request["threadId"]):
            if known["viewerId"] != view["viewerId"] or not _repeats(known["messages"][0], request):
                raise Refusal("MOSTRA_REVIEW_ID_REUSED", "Another thread has this id.")
            return self.find(view, known["id"])
        if json_size(request["anchor"]) > ANCHOR_LIMIT:
            raise Refusal("MOSTRA_REVIEW_ANCHOR_TOO_LARGE", f"An anchor has at most {ANCHOR_LIMIT} bytes.")
        if self.threads.count(view["artifactId"]) >= THREAD_LIMIT:
            raise Refusal("MOSTRA_REVIEW_TOO_MANY", f"An artifact holds at most {THREAD_LIMIT} threads.")
        thread = pick(view, "artifactId", "versionId", "viewerId") | {
            "id": request["threadId"],
            "viewId": view["id"],
            "status": "open",
            "anchor": request["anchor"],
            "messages": [self._message(view, request)],
            "crop": {"state": "pending", "path": "", "width": 0, "height": 0},
        }
        anchor = pick(request["anchor"], "reviewId", "label", "page", "reviewSetId", "candidateId")
        with self._instance.ledger.transaction():
            self._change(
                view, thread, "thread.created", {"commentId": request["commentId"], "anchor": anchor}
            )
            self._instance.crops.request(thread)
        return thread

    def reply(self, view: Json, thread_id: str, request: Json) -> Json:
        thread = self.find(view, thread_id)
        for message in thread["messages"]:
            if message["id"] == request["commentId"]:
                if message["author"]["id"] != view["viewerId"] or not _repeats(message, request):
                    raise Refusal("MOSTRA_REVIEW_ID_REUSED", "Another comment has this id.")
                return thread
        if len(thread["messages"]) >= MESSAGE_LIMIT:
            raise Refusal("MOSTRA_REVIEW_TOO_MANY", f"A thread holds at most {MESSAGE_LIMIT} comments.")
        thread["messages"].append(self._message(view, request))
        self._change(view, thread, "comment.added", pick(request, "commentId"))
        return thread

    def set_status(self, view: Json, thread_id: str, status: str) -> Json:
        thread = self.find(view, thread_id)
        if thread["status"] != status:
            thread |= {"status": status, "statusAt": timestamp(), "statusBy": self._viewer(view)}
            self._change(view, thread, "thread.resolved" if status == "resolved" else "thread.reopened", {})
        return thread

    def find(self, view: Json, thread_id: str) -> Json:
        thread = self.threads.get(thread_id)
        if not thread or thread["artifactId"] != view["artifactId"] or not self._may_see(view, thread):
            raise Refusal("MOSTRA_REVIEW_THREAD_NOT_FOUND", "This viewer can see no such thread.")
        return thread

    def visible(self, view: Json) -> list[Json]:
        return [thread for thread in self.threads.under(view["artifactId"]) if self._may_see(view, thread)]

    def people(self, view: Json) -> list[Json]:
        """Whom the viewer can mention: the people in the threads they can see."""
        people = {person["id"]: person for thread in self.visible(view) for person in _people_in(thread)}
        return list(({view["viewerId"]: self._viewer(view)} | people).values())

    def save(self, thread: Json) -> None:
        """Stores a thread, and mirrors it once that has committed."""
        self.threads.put(thread["id"], thread, thread["artifactId"])
        for id in {person["id"] for person in _people_in(thread)}:
            self._participants.put((thread["id"], id), {"threadId": thread["id"]}, (thread["artifactId"], id))
        self._instance.ledger.after_commit(lambda: self.mirror(thread))

    def mirror(self, thread: Json) -> None:
        params = {"kind": "thread", **pick(thread, "artifactId", "viewerId"), "thread": _comment(thread)}
        self._instance.ports.tell("reviews.mirror", params)

    def comments_of(self, artifact_id: str, viewer_id: str) -> list[Json]:
        return [
            _comment(self.threads[each["threadId"]])
            for each in self._participants.under((artifact_id, viewer_id))
        ]

    def document(self, artifact: Json, submission_id: str | None) -> Json:
        """The review as one submission froze it, or else everyone's as it is now."""
        if submission_id:
            results = self._instance.results.find(artifact["id"], submission_id)
            return pick(results, "choices", "comments") | {
                "artifact": pick(results["artifact"], "id", "title"),
                "submission": pick(results["submission"], "id", "at", "viewer", "version"),
            }
        choices = [
            choice | {"viewer": viewer}
            for viewer in self._instance.viewers.records.all()
            for choice in choices_in(
                self._instance.fields.read(Document(artifact["id"], viewer["id"]))["fields"]
            )
        ]
        return {
            "artifact": pick(self._instance.artifacts.summary(artifact), "id", "title"),
            "choices": choices,
            "comments": [_comment(thread) for thread in self.threads.under(artifact["id"])],
        }

    def export(self, artifact: Json, submission_id: str | None, format: str, out: str | None) -> Json:
        document = self.document(artifact, submission_id)
        content = to_json(document) if format == "json" else markdown.of_review(document)
        crops = sum(bool(comment["crop"]["path"]) for comment in document["comments"])
        result = {"format": format, "threads": len(document["comments"]), "crops": crops}
        if out is None:
            return result | {"content": content}
        path = Path(out, f"review.{format}")
        try:
            write_file(path, utf8(content))
        except OSError as error:
            raise Refusal(
                "MOSTRA_HOST_INVALID_PARAMS", f"{path} cannot be written: {error.strerror}."
            ) from None
        return result | {"path": str(path)}

    def _may_see(self, view: Json, thread: Json) -> bool:
        if self._participants.get((thread["id"], view["viewerId"])) or self._viewer(view)["kind"] == "local":
            return True
        manifest = self._instance.artifacts.versions[view["versionId"]]["manifest"]
        return bool(manifest.get("team", {}).get("visibility") == "names")

    def _message(self, view: Json, request: Json) -> Json:
        message = {"id": request["commentId"], "at": timestamp(), "author": self._viewer(view)}
        if keys := [mention["key"] for mention in request.get("mentions", [])]:
            people = {peer_key(view["artifactId"], person): person for person in self.people(view)}
            if not people.keys() >= set(keys):
                raise Refusal(
                    "MOSTRA_REVIEW_MENTION_UNKNOWN", "A mention names nobody whom this viewer can see."
                )
            message["mentions"] = [people[key] for key in keys]
        return message | {"text": request["text"]}

    def _change(self, view: Json, thread: Json, what: str, details: Json) -> None:
        self._instance.submissions.require_open(view["artifactId"], view["viewerId"])
        payload = {"threadId": thread["id"], "viewId": view["id"], **pick(view, "versionId", "viewerId")}
        with self._instance.ledger.transaction():
            self.save(thread)
            self._instance.events.append(
                view["artifactId"], f"review.{what}", actor_of(view), payload | details
            )

    def _viewer(self, view: Json) -> Json:
        return self._instance.viewers.records[view["viewerId"]]


def peer_key(artifact_id: str, viewer: Json) -> str:
    """Names a viewer to other viewers without giving away the id."""
    return f"vk_{digest([artifact_id, viewer['id']])[:24]}"


def _comment(thread: Json) -> Json:
    return {"threadId": thread["id"], **pick(thread, "status", "messages", "anchor", "crop", "versionId")}


def _people_in(thread: Json) -> list[Json]:
    return [person for each in thread["messages"] for person in (each["author"], *each.get("mentions", []))]


def _repeats(message: Json, request: Json) -> bool:
    return (message["id"], message["text"]) == (request["commentId"], request["text"])
