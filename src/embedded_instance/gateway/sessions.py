"""Browser sessions, which are durable, and the short-lived secrets around them, which are not."""

from __future__ import annotations

import time
from collections import deque
from typing import TYPE_CHECKING

from starlette.responses import Response

from embedded_instance.errors import Refusal
from embedded_instance.values import Json, new_secret

if TYPE_CHECKING:
    from embedded_instance.entrances import Site
    from embedded_instance.gateway.visits import Visit
    from embedded_instance.ledger import Ledger

TICKET_SECONDS = 60
TICKETS_A_SESSION = 8
GUESS_SECONDS = 60
GUESS_LIMIT = 30
_COOKIE_SECONDS = 400 * 86400


class Sessions:
    def __init__(self, ledger: Ledger) -> None:
        self.records = ledger.table("session")

    def create(self, visit: Visit, token_id: str, viewer_id: str) -> Json:
        session = {"secret": new_secret(), "csrf": new_secret(), "tokenId": token_id, "viewerId": viewer_id}
        session |= _binding(visit)
        self.save(session)
        return session

    def save(self, session: Json) -> None:
        self.records.put(session["secret"], session)

    def presented(self, visit: Visit) -> list[Json]:
        """The sessions of this origin and artifact that the request carries, those of live links first."""
        site, headers, links = visit.site, visit.request.headers, visit.instance.links
        if header := header_of(site):
            secrets = headers.getlist(header)
        else:
            cookies = (cookie.strip().partition("=") for cookie in headers.get("cookie", "").split(";"))
            secrets = [value for name, _, value in cookies if name == _cookie_name(site)]
        sessions = [each for each in map(self.records.get, secrets) if each and self.belongs(each, visit)]
        return sorted(sessions, key=lambda session: not links.is_live(links.tokens[session["tokenId"]]))

    def belongs(self, session: Json, visit: Visit) -> bool:
        return session.items() >= _binding(visit).items()

    def set_cookie(self, response: Response, visit: Visit, session: Json) -> None:
        site = visit.site
        path = "/" if site.frame_of else f"/a/{visit.place}"
        secure = "; Secure" if site.origin.startswith("https:") else ""
        attributes = f"Path={path}; Max-Age={_COOKIE_SECONDS}; HttpOnly; SameSite=Strict{secure}"
        response.headers["set-cookie"] = f"{_cookie_name(site)}={session['secret']}; {attributes}"


class Tickets:
    """Single-use secrets of one kind."""

    def __init__(self) -> None:
        self._open: dict[str, tuple[float, Json]] = {}
        self._of_session: dict[str, list[str]] = {}

    def issue(self, session: Json, content: Json) -> str:
        secret = new_secret()
        held = [each for each in self._of_session.get(session["secret"], []) if each in self._open]
        if len(held) == TICKETS_A_SESSION:
            del self._open[held.pop(0)]
        self._of_session[session["secret"]] = [*held, secret]
        self._open[secret] = time.monotonic() + TICKET_SECONDS, content
        return secret

    def redeem(self, secret: object) -> Json | None:
        expiry, content = self._open.pop(secret, (0, None)) if isinstance(secret, str) else (0, None)
        return content if time.monotonic() < expiry else None


class Guesses:
    """Counts wrong secrets for each artifact."""

    def __init__(self) -> None:
        self._recent: dict[str, deque[float]] = {}

    def wrong(self, visit: Visit, what: str) -> Refusal:
        if visit.instance.artifacts.records.get(visit.artifact_id):
            self._recent.setdefault(visit.artifact_id, deque(maxlen=GUESS_LIMIT)).append(time.monotonic())
        return Refusal("MOSTRA_HYGIENE_TOKEN_INVALID", f"This {what} is not valid here.")

    def require_below_limit(self, artifact_id: str) -> None:
        recent = self._recent.get(artifact_id, deque())
        if len(recent) == GUESS_LIMIT and (left := recent[0] + GUESS_SECONDS - time.monotonic()) > 0:
            message = "Too many wrong links were tried for this artifact."
            raise Refusal("MOSTRA_HYGIENE_RATE_LIMITED", message, retryAfter=int(left) + 1)


def header_of(site: Site) -> str | None:
    """The header that carries a site's sessions, unless a cookie does."""
    if site.frame_of:
        return "x-mostra-frame" if site.mode == "worker" else None
    return "x-mostra-shell" if site.entrance.hosted else None


def _cookie_name(site: Site) -> str:
    return f"mostra-{site.listener.port}"


def _binding(visit: Visit) -> Json:
    site = visit.site
    return {"origin": site.origin, "place": visit.place, "carrier": header_of(site) or _cookie_name(site)}
