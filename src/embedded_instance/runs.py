"""Runs of server functions, which the fixtures' twins carry out."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from embedded_instance import twins
from embedded_instance.errors import Refusal
from embedded_instance.events import MOSTRA
from embedded_instance.signals import check_signal
from embedded_instance.values import Json, given, new_id, pick, timestamp
from embedded_instance.viewers import actor_of

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

KEPT_IN_RESULTS = 100


class ServerCode:
    """What one call of a server function can reach. `call` has artifactId, viewerId, and maybe runId."""

    def __init__(self, instance: Instance, call: Json) -> None:
        self._instance = instance
        self._call = call

    async def secret(self, name: str) -> str:
        return await self._instance.secrets.resolve(self._call["artifactId"], name)

    def signal(self, name: str, payload: Any) -> None:
        check_signal({"name": name, "payload": payload})
        self.append("signal.raised", {"name": name, "source": "action", "payload": payload})

    def emit(self, type: str, payload: Any) -> None:
        self.append(type, {"data": payload})

    def append(self, type: str, payload: Json) -> None:
        call = self._call
        payload, cause = payload | pick(call, "viewerId"), pick(call, "runId") or None
        self._instance.events.append(call["artifactId"], type, {"kind": "agent"}, payload, cause)


class Runs:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.records = instance.ledger.table("run")
        self.unfinished = instance.ledger.table("unfinished-run")
        self._keys = instance.ledger.table("run-key")

    def prepare(self, view: Json, function: str, batches: list[list[Json]]) -> Json:
        """The call that a page asks for."""
        if function not in self._instance.artifacts.versions[view["versionId"]]["functions"]:
            raise Refusal("MOSTRA_ACTION_UNKNOWN_FUNCTION", f"This version has no function {function[:256]}.")
        return {**pick(view, "artifactId", "viewerId"), "fnId": function, "args": arguments_of(batches)}

    def start(self, view: Json, request: Json) -> Json:
        call = self.prepare(view, request["fnId"], request["args"])
        keys = [("client", view["artifactId"], view["viewerId"], request["clientKey"])]
        keys += [_shared_key(view, request)] if "key" in request else []
        if known := next(filter(None, map(self._keys.get, keys)), None):
            return self.records[known["runId"]] | {"joined": True}
        id = new_id("run")
        run = {"runId": id, "status": "running", "log": [], "batches": [], "startedAt": timestamp()}
        run |= pick(call, "artifactId", "viewerId", "fnId") | pick(request, "key")
        with self._instance.ledger.transaction():
            self.records.put(id, run, view["id"])
            self.unfinished.put(id, {"runId": id})
            for key in keys:
                self._keys.put(key, {"runId": id})
            cause = {"runId": id, "viewId": view["id"]}
            payload = {**cause, "action": run["fnId"], **pick(request, "key")}
            self._instance.events.append(view["artifactId"], "action.started", actor_of(view), payload, cause)
        self._instance.spawn(self._run, call | {"runId": id})
        return run

    def attach(self, view: Json, ids: list[str], keyed: list[Json]) -> list[Json]:
        """The viewer's runs among those named."""
        by_key = filter(None, (self._keys.get(_shared_key(view, each)) for each in keyed))
        runs = map(self.records.get, dict.fromkeys([*ids, *(each["runId"] for each in by_key)]))
        whose = pick(view, "artifactId", "viewerId")
        return [run for run in runs if run and run.items() >= whose.items()]

    async def execute(self, call: Json) -> Json:
        """Gives the members that a run ends with."""
        try:
            value = await twins.FUNCTIONS[call["fnId"]](ServerCode(self._instance, call), *call["args"])
        except Refusal as error:
            return failure("threw", error.name, error.message)
        escaped = f"${value}" if isinstance(value, str) and value.startswith("$") else value
        return {"status": "succeeded", "batches": [[{"c": 0, "v": escaped}]]}

    def finish(self, run_id: str, ending: Json) -> None:
        """Only the first ending counts, so a cancelled run stays cancelled."""
        if not self.unfinished.get(run_id):
            return
        run: Json = {**self.records[run_id], **ending, "finishedAt": timestamp()}
        payload = given(runId=run_id, action=run["fnId"], code=run.get("error", {}).get("code"))
        with self._instance.ledger.transaction():
            self.records.put(run_id, run)
            self.unfinished.delete(run_id)
            type, payload = f"action.{run['status']}", payload | pick(run, "reason")
            self._instance.events.append(run["artifactId"], type, MOSTRA, payload, {"runId": run_id})

    def fail_interrupted(self) -> None:
        for run in self.unfinished.all():
            self.finish(run["runId"], {"status": "failed", "reason": "interrupted"})

    def for_results(self, view_id: str) -> list[Json]:
        return [
            {"runId": run["runId"], "action": run["fnId"], "status": run["status"], "at": run["startedAt"]}
            for run in self.records.newest(view_id, KEPT_IN_RESULTS)
        ]

    async def _run(self, call: Json) -> None:
        self.finish(call["runId"], await self.execute(call))


def failure(reason: str, code: str, message: str) -> Json:
    return {"status": "failed", "reason": reason, "error": {"message": message, "code": code}}


def arguments_of(batches: list[list[Json]]) -> list[Any]:
    frames = [frame for batch in batches for frame in batch if frame.get("c") == 0]
    if not frames or not isinstance(frames[0].get("v"), list):
        raise Refusal(
            "MOSTRA_ACTION_UNSERIALIZABLE", 'The arguments must be an array, in the frame with "c": 0.'
        )
    return [_plain(argument) for argument in frames[0]["v"]]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if not isinstance(value, str) or not value.startswith("$"):
        return value
    if not value.startswith("$$"):
        message = (
            f'The stand-in takes plain JSON arguments only, and {value[:40]!r} is not. Write a "$" as "$$".'
        )
        raise Refusal("MOSTRA_ACTION_UNSERIALIZABLE", message)
    return value[1:]


def _shared_key(view: Json, request: Json) -> tuple[str, str, str, str]:
    return request["fnId"], view["artifactId"], view["viewerId"], request["key"]
