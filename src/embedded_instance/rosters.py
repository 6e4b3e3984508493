"""Rosters: the people whose answers are expected, and how far each has got in this round."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from embedded_instance.errors import Refusal
from embedded_instance.events import MOSTRA
from embedded_instance.values import Json, pick, timestamp

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

SIZE_LIMIT = 1000
_SHOWN = ("ref", "name", "email", "viewerId", "submissions", "addedAt", "openedAt", "activeAt", "submission")


class Rosters:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._rosters = instance.ledger.table("roster")
        self._respondents = instance.ledger.table("respondent")

    def get(self, artifact: Json) -> Json:
        roster = self._roster(artifact["id"])
        respondents = [
            pick(each, *_SHOWN, "tokenId") | {"status": self.status(each, roster["round"])}
            for each in self._respondents.under(artifact["id"])
        ]
        statuses = Counter(each["status"] for each in respondents)
        team = self._instance.artifacts.version(artifact)["manifest"].get("team", {})
        return {
            "round": roster["round"],
            "complete": self.is_complete(roster),
            "visibility": team.get("visibility", "private"),
            "counts": {"total": len(respondents), "notOpened": statuses["not-opened"]}
            | {status: statuses[status] for status in ("drafting", "submitted")},
            "respondents": respondents,
        }

    def status(self, respondent: Json, round: int) -> str:
        if respondent.get("submittedRound") == round:
            return "submitted"
        return "drafting" if respondent.get("activeRound") == round else "not-opened"

    def is_complete(self, roster: Json) -> bool:
        return bool(0 < roster["total"] == roster["submitted"])

    def add(self, artifact: Json, address: str, wishes: Json, actor: Json) -> Json:
        """Call it in a transaction."""
        roster = self._roster(artifact["id"])
        changes: dict[str, list[str]] = {"added": [], "renamed": [], "relinked": []}
        links = []
        for person in wishes["respondents"]:
            token, change = self._enrol(artifact, roster, person, address, wishes)
            links.append({"ref": person["ref"], "link": self._instance.links.link(token)})
            if change:
                changes[change].append(person["ref"])
        if roster["total"] > SIZE_LIMIT:
            raise Refusal("MOSTRA_TEAM_ROSTER_TOO_LARGE", f"A roster holds at most {SIZE_LIMIT} people.")
        if changed := {change: refs for change, refs in changes.items() if refs}:
            payload = {"round": roster["round"], "respondents": roster["total"], **changed}
            payload["complete"] = self.is_complete(roster)
            self._instance.events.append(artifact["id"], "roster.changed", actor, payload)
        if changes["added"]:
            self._save(artifact, roster)
        return {"roster": self.get(artifact), "links": links}

    def keeps_link(self, token: Json, address: str) -> bool:
        return token["address"] == address and self._instance.links.is_live(token)

    def relink(self, old: Json, new: Json) -> None:
        """A rotated personal link stays its respondent's."""
        respondent = self._respondents.get((old["artifactId"], old.get("viewerId", "")))
        if respondent and respondent["tokenId"] == old["id"]:
            self._put(old["artifactId"], respondent | {"tokenId": new["id"]})

    def note_activity(self, artifact_id: str, viewer_id: str) -> None:
        if respondent := self._respondents.get((artifact_id, viewer_id)):
            now, round = timestamp(), self._roster(artifact_id)["round"]
            self._put(artifact_id, {"openedAt": now} | respondent | {"activeAt": now, "activeRound": round})

    def note_submission(self, artifact_id: str, submission: Json) -> None:
        if respondent := self._respondents.get((artifact_id, submission["viewer"]["id"])):
            roster = self._roster(artifact_id)
            self._count(roster, respondent, submission)
            self._put(artifact_id, respondent)
            self._save(self._instance.artifacts.records[artifact_id], roster)

    def complete_after(self, artifact_id: str) -> int:
        """A cursor after which the next completion is the one that holds now, or else a future one."""
        roster = self._roster(artifact_id)
        return roster["completedCursor"] - 1 if self.is_complete(roster) else self._instance.events.newest()

    def _enrol(
        self, artifact: Json, roster: Json, person: Json, address: str, wishes: Json
    ) -> tuple[Json, str | None]:
        """Gives the person's token, and what changed about them."""
        links, named = self._instance.links, pick(person, "ref", "name")
        viewer_id = self._instance.viewers.named("token", **named)["id"]
        known = self._respondents.get((artifact["id"], viewer_id))
        respondent = (known or {"viewerId": viewer_id, "submissions": 0, "addedAt": timestamp()}) | person
        if known and self.keeps_link(token := links.tokens[known["tokenId"]], address):
            change = "renamed" if respondent != known else None
        else:
            token = links.mint(artifact, address, wishes | {"viewer": named})
            change = "relinked" if known else "added"
        if not known:
            roster["total"] += 1
            # Someone whose only submission is already made could otherwise never complete the round.
            earlier = self._instance.submissions.latest_of(artifact["id"], viewer_id)
            if earlier and artifact["policy"]["policy"] == "once":
                self._count(roster, respondent, earlier)
        self._put(artifact["id"], respondent | {"tokenId": token["id"]})
        return token, change

    def _count(self, roster: Json, respondent: Json, submission: Json) -> None:
        roster["submitted"] += respondent.get("submittedRound") != roster["round"]
        respondent["submissions"] += 1
        respondent |= {"submittedRound": roster["round"], "submission": pick(submission, "id", "at")}

    def _save(self, artifact: Json, roster: Json) -> None:
        if self.is_complete(roster):
            submissions = [
                {"ref": each["ref"], "submissionId": each["submission"]["id"]}
                for each in self._respondents.under(artifact["id"])
                if "submission" in each
            ]
            payload = {"round": roster["round"], "respondents": roster["total"], "submissions": submissions}
            cursor = self._instance.events.append(artifact["id"], "roster.completed", MOSTRA, payload)
            roster["completedCursor"] = int(cursor)
            if artifact["policy"]["policy"] == "epochs":
                self.start_next_round(roster)
        self._rosters.put(artifact["id"], roster)

    def start_next_round(self, roster: Json) -> None:
        roster |= {"round": roster["round"] + 1, "submitted": 0}

    def _roster(self, artifact_id: str) -> Json:
        return self._rosters.get(artifact_id) or {"round": 1, "total": 0, "submitted": 0}

    def _put(self, artifact_id: str, respondent: Json) -> None:
        self._respondents.put((artifact_id, respondent["viewerId"]), respondent, artifact_id)
