"""Links, and the capability tokens behind them."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING

from embedded_instance import switches
from embedded_instance.errors import Refusal
from embedded_instance.values import Json, given, new_id, new_secret, pick, seconds_of, timestamp

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

ALL_SCOPES = ["action:*", "draft", "review", "signal", "submit", "view"]
#: The address of the ordinary shell, whose port can change. Any other address is an origin.
LOOPBACK = "loopback"


class Links:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.tokens = instance.ledger.table("token")
        self._by_secret = instance.ledger.table("token-secret")
        self._defaults = instance.ledger.table("default-link")
        self._clock_offset = switches.seconds("CLOCK_OFFSET_MS", 0)

    def now(self) -> float:
        return time.time() + self._clock_offset

    def mint(self, artifact: Json, address: str, wishes: Json) -> Json:
        """A new token. `wishes` may hold scopes, ttl, version, viewer and routeId."""
        token = {"artifactId": artifact["id"], "address": address, **pick(wishes, "routeId")}
        token["scopes"] = sorted({"view", *wishes.get("scopes", ALL_SCOPES)})
        if "version" in wishes:
            token["version"] = self._instance.artifacts.version(artifact, wishes["version"])["number"]
        if "ttl" in wishes:
            token["expiresAt"] = timestamp(self.now() + seconds_of(wishes["ttl"]))
        if "viewer" in wishes:
            token["viewerId"] = self._instance.viewers.named("token", **wishes["viewer"])["id"]
        return self._issue(token)

    def default(self, artifact: Json, address: str) -> Json:
        """The token of the default link, which lasts until it is rotated or revoked."""
        known = self._defaults.get((artifact["id"], address))
        if known and self.is_live(token := self.tokens[known["tokenId"]]):
            return token
        with self._instance.ledger.transaction():
            return self._issue(
                {"artifactId": artifact["id"], "address": address, "scopes": ALL_SCOPES, "default": True}
            )

    def rotate(self, token_id: str, actor: Json) -> Json:
        old = self._find(token_id)
        self.require_live(old)
        new = self._issue(old)
        self.retire(old, actor, {"reason": "rotated", "replacedBy": new["id"]})
        self._instance.rosters.relink(old, new)
        self._instance.shares.follow_token(old, new)
        return new

    def revoke(self, token_id: str, actor: Json) -> None:
        token = self._find(token_id)
        if not token.get("revoked"):
            self.retire(token, actor, {"reason": "revoked"})
            self._instance.shares.follow_token(token, None)

    def retire(self, token: Json, actor: Json, why: Json) -> None:
        self.tokens.put(token["id"], token | {"revoked": True})
        self._instance.events.append(
            token["artifactId"], "token.revoked", actor, {"tokenId": token["id"], **why}
        )

    def is_live(self, token: Json) -> bool:
        expired = "expiresAt" in token and token["expiresAt"] <= timestamp(self.now())
        return not token.get("revoked") and not expired

    def require_live(self, token: Json) -> None:
        if not self.is_live(token):
            raise Refusal("MOSTRA_HYGIENE_TOKEN_REVOKED", "This link was revoked, or has expired.")

    def with_secret(self, secret: object) -> Json | None:
        found = self._by_secret.get(secret) if isinstance(secret, str) else None
        return self.tokens[found["tokenId"]] if found else None

    def link(self, token: Json) -> Json:
        """The token as a host sees it."""
        address = token["address"]
        origin = self._instance.loopback.shell.origin if address == LOOPBACK else address
        version = f"/v/{token['version']}" if "version" in token else ""
        return given(
            url=f"{origin}/a/{place_of(token)}{version}#t={token['secret']}",
            tokenId=token["id"],
            scopes=token["scopes"],
            expiresAt=token.get("expiresAt"),
            viewer=self._instance.viewers.records.get(token.get("viewerId", "")),
        )

    def keep(self, token: Json) -> None:
        self.tokens.put(token["id"], token)
        self._by_secret.put(token["secret"], {"tokenId": token["id"]})

    def _issue(self, like: Json) -> Json:
        token = like | {"id": new_id("tok"), "secret": new_secret()}
        self.keep(token)
        if token.get("default"):
            self._defaults.put((token["artifactId"], token["address"]), {"tokenId": token["id"]})
        return token

    def _find(self, token_id: str) -> Json:
        token = self.tokens.get(token_id)
        if not token:
            raise Refusal("MOSTRA_HYGIENE_TOKEN_INVALID", f"This home has no token {token_id}.")
        return token


def place_of(token: Json) -> str:
    """The id that follows /a/ in the token's link."""
    return str(token.get("routeId", token["artifactId"]))
