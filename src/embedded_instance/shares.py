"""Shares: links that reach an artifact from elsewhere, through a tunnel or a remote server."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

import anyio

from embedded_instance.errors import Refusal
from embedded_instance.events import MOSTRA
from embedded_instance.values import Json, given, new_id, pick, seconds_of, timestamp

if TYPE_CHECKING:
    from embedded_instance.instance import Instance
    from embedded_instance.tunnels import TunnelEntrance

_PUBLIC = ("funnel", "cloudflare")
_LONGEST_PUBLIC_TTL = "7d"


class Shares:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.records = instance.ledger.table("share")
        self._tunnels: dict[str, TunnelEntrance] = {}
        self._starting = anyio.Lock()

    def active(self) -> list[Json]:
        return [share for share in self.records.all() if share["state"] == "active"]

    def resume(self) -> None:
        for share in self.active():
            if share["via"] == "remote":
                self._instance.spawn(self._expire, share)
            else:
                self.stop(share["shareId"], "restart", MOSTRA)

    async def start(self, artifact: Json, params: Json, actor: Json) -> Json:
        # One at a time, so that a repeated request finds the record of the first.
        async with self._starting:
            if earlier := self._instance.requests.recall("share/start", params):
                return earlier
            if params["via"] == "remote":
                return await self._start_hosted(artifact, params, actor)
            return await self._start_tunnel(artifact, params, actor)

    def stop(self, share_id: str, reason: str, actor: Json) -> list[Json]:
        """Gives the share, if this is what stopped it."""
        share = self.records.get(share_id)
        if not share:
            raise Refusal("MOSTRA_SHARE_NOT_FOUND", f"This home has no share {share_id}.")
        if share["state"] != "active":
            return []
        share |= {"state": "stopped", "stoppedAt": timestamp(), "stopReason": reason}
        with self._instance.ledger.transaction():
            self.records.put(share_id, share)
            self._instance.links.revoke(share["tokenId"], actor)
            payload = {**pick(share, "shareId", "via"), "reason": reason}
            self._instance.events.append(share["artifactId"], "share.stopped", actor, payload)
            self._instance.ledger.after_commit(lambda: self._release(share))
        return [share]

    def follow_token(self, old: Json, new: Json | None) -> None:
        """A share ends when its link is revoked, and moves with it when it is rotated."""
        for share in self.active():
            if share["tokenId"] != old["id"]:
                continue
            if new:
                self.records.put(share["shareId"], share | {"tokenId": new["id"]})
            else:
                self.stop(share["shareId"], "revoked", MOSTRA)

    def listing(self, artifact_id: str | None, stopped_too: bool) -> list[Json]:
        shares = self.records.all() if stopped_too else self.active()
        return [self.shown(share) for share in shares if artifact_id in (None, share["artifactId"])]

    def shown(self, share: Json) -> Json:
        links = self._instance.links
        return share | (
            pick(links.link(links.tokens[share["tokenId"]]), "url") if share["state"] == "active" else {}
        )

    async def _start_tunnel(self, artifact: Json, params: Json, actor: Json) -> Json:
        from embedded_instance.tunnels import TunnelEntrance

        wishes = {"ttl": "1h"} | params if params["via"] in _PUBLIC else params
        if params["via"] in _PUBLIC and seconds_of(wishes["ttl"]) > seconds_of(_LONGEST_PUBLIC_TTL):
            raise Refusal("MOSTRA_SHARE_TTL_INVALID", f"A public share lasts at most {_LONGEST_PUBLIC_TTL}.")
        id = new_id("shr")
        entrance = TunnelEntrance(self._instance, artifact["id"], params["via"])
        await entrance.open(on_failure=lambda: self.stop(id, "tunnel", MOSTRA))
        self._tunnels[id] = entrance
        where = {"shareId": id, "artifactOrigin": entrance.page.origin, "mode": entrance.page.mode}
        return self._instance.requests.once(
            "share/start", params, lambda: self._record(artifact, entrance.address, wishes, where, actor)
        )

    async def _start_hosted(self, artifact: Json, params: Json, actor: Json) -> Json:
        link = await self._instance.remote.link_to(params.get("server"))
        wishes, where = params | {"routeId": new_id("rte")}, {"shareId": new_id("shr"), "mode": "worker"}
        with self._instance.ledger.transaction():
            share = self._record(artifact, link.content_origin, wishes, where, actor)
        try:
            await link.synchronize()
        except Refusal:
            self.stop(share["shareId"], "tunnel", MOSTRA)
            raise
        return self._instance.requests.once("share/start", params, lambda: share)

    def _record(self, artifact: Json, origin: str, wishes: Json, where: Json, actor: Json) -> Json:
        token = self._instance.links.mint(artifact, origin, wishes)
        share = where | given(
            artifactId=artifact["id"],
            via=wishes["via"],
            hostname=origin.partition("://")[2],
            tokenId=token["id"],
            startedAt=timestamp(),
            expiresAt=token.get("expiresAt"),
            state="active",
        )
        self.records.put(share["shareId"], share)
        payload = pick(share, "shareId", "via", "hostname", "tokenId", "expiresAt")
        self._instance.events.append(artifact["id"], "share.started", actor, payload)
        self._instance.ledger.after_commit(lambda: self._instance.spawn(self._expire, share))
        return self.shown(share)

    def _release(self, share: Json) -> None:
        if entrance := self._tunnels.pop(share["shareId"], None):
            entrance.close()

    async def _expire(self, share: Json) -> None:
        if "expiresAt" in share:
            await anyio.sleep(
                datetime.fromisoformat(share["expiresAt"]).timestamp() - self._instance.links.now()
            )
            self.stop(share["shareId"], "expired", MOSTRA)
