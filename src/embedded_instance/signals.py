"""Signals: named nudges from a page or from server code. They become events and call no port."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from embedded_instance.errors import Refusal
from embedded_instance.values import KIB, Json, json_size, pick, timestamp
from embedded_instance.viewers import actor_of

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

PAYLOAD_LIMIT = 64 * KIB
KEPT_IN_RESULTS = 100


class Signals:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._by_view = instance.ledger.table("signal")

    def raise_from_page(self, view: Json, signal: Json) -> str:
        """Records a signal, which is a name and maybe a payload, and gives its event's cursor."""
        check_signal(signal)
        payload = {**signal, "source": "artifact", "viewId": view["id"]}
        with self._instance.ledger.transaction():
            cursor = self._instance.events.append(
                view["artifactId"], "signal.raised", actor_of(view), payload
            )
            number = (self._by_view.last(view["id"]) or {"number": 0})["number"] + 1
            self._by_view.put(cursor, {**signal, "at": timestamp(), "number": number}, view["id"])
        return cursor

    def for_results(self, view_id: str) -> Json:
        kept = self._by_view.newest(view_id, KEPT_IN_RESULTS)
        omitted = kept[0]["number"] - 1 if kept else 0
        signals = [pick(signal, "name", "at", "payload") for signal in kept]
        return {"signals": signals} | ({"signalsOmitted": omitted} if omitted else {})


def check_signal(signal: Json) -> None:
    if signal["name"] == "submit" or not re.fullmatch("[A-Za-z0-9][A-Za-z0-9._-]{0,63}", signal["name"]):
        raise Refusal(
            "MOSTRA_SUBMIT_SIGNAL_INVALID",
            'A signal\'s name has 1 to 64 letters, digits, ".", "_" or "-", and is not "submit".',
        )
    if json_size(signal.get("payload")) > PAYLOAD_LIMIT:
        raise Refusal("MOSTRA_SUBMIT_SIGNAL_INVALID", f"A payload has at most {PAYLOAD_LIMIT} bytes.")
