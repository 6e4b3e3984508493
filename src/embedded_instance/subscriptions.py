"""Pushes events to one connection, and remembers how far each named subscriber has got."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import anyio

from embedded_instance.errors import Refusal
from embedded_instance.values import Json, new_secret

if TYPE_CHECKING:
    from embedded_instance.connection import Connection

PAGE_EVENTS = 100
#: Some SDK releases drop a page that they read together with the answer to their subscribe.
FIRST_PAGE_GAP = 0.025


class Subscription(NamedTuple):
    name: str | None
    scope: anyio.CancelScope


class Subscriptions:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._instance = connection.instance
        self._subscribers = self._instance.ledger.table("subscriber")
        self._open: dict[str, Subscription] = {}

    def subscribe(self, filter: Json, after: str | None, name: str | None) -> Json:
        if "events/notify" not in self._connection.notifications:
            raise Refusal(
                "MOSTRA_HOST_NOTIFICATION_UNSUPPORTED",
                "To subscribe, list events/notify in capabilities.notifications when initializing.",
            )
        start = self.start_cursor(after, name)
        if name and not self._subscribers.get(name):
            self._subscribers.put(name, {"cursor": start})
        id = new_secret()
        self._open[id] = Subscription(name, scope := anyio.CancelScope())
        self._instance.spawn(self._push, id, scope, filter, start)
        return {"subscriptionId": id, "cursor": str(start)}

    def start_cursor(self, after: str | None, name: str | None) -> int:
        if after is not None:
            return int(after)
        known = self._subscribers.get(name) if name else None
        return known["cursor"] if known else self._instance.events.newest()

    def acknowledge(self, id: str, cursor: int) -> None:
        if name := self._find(id).name:
            cursor = min(cursor, self._instance.events.newest())
            self._subscribers.put(name, {"cursor": max(cursor, self._subscribers[name]["cursor"])})

    def unsubscribe(self, id: str) -> None:
        self._find(id).scope.cancel()
        del self._open[id]

    def close(self) -> None:
        for id in list(self._open):
            self.unsubscribe(id)

    def _find(self, id: str) -> Subscription:
        if id not in self._open:
            raise Refusal("MOSTRA_HOST_SUBSCRIPTION_UNKNOWN", "This connection has no such subscription.")
        return self._open[id]

    async def _push(self, id: str, scope: anyio.CancelScope, filter: Json, after: int) -> None:
        peer = self._connection.peer
        with scope:
            await anyio.sleep(FIRST_PAGE_GAP)
            while True:
                page = await self._instance.events.next_page(filter, after, PAGE_EVENTS)
                if scope.cancel_called:
                    return
                peer.notify("events/notify", {"subscriptionId": id, **page})
                after = int(page["cursor"])
                # A host that does not read holds back its own pages, and costs no memory.
                await peer.flush()
