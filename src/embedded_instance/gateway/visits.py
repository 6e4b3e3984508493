"""Routes, and what the gateway has learned about a request by the time its route runs."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from embedded_instance import shapes
from embedded_instance.errors import Refusal
from embedded_instance.gateway.responses import malformed
from embedded_instance.values import KIB, Json

if TYPE_CHECKING:
    from embedded_instance.entrances import Site

Handler = Callable[["Visit"], Awaitable[Json | Response]]


class Route(NamedTuple):
    method: str
    pattern: str
    #: The plain text that the pattern ends in.
    ending: str
    handler: Handler
    #: The scope that the link needs. A route without one needs no session either.
    scope: str | None = "view"
    body: dict[str, shapes.Shape] = {}
    body_limit: int = 64 * KIB
    #: It takes a secret that someone might try to guess.
    guarded: bool = False
    #: It gives events, so its origin rule is stricter, and a ticket may stand for the session.
    streams: bool = False


class Routes(list[Route]):
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix

    def on(self, method: str, pattern: str, **settings: Any) -> Callable[[Handler], Handler]:
        """In a pattern, "~" is the site's own prefix and "@" is that and a browser revision."""

        def register(handler: Handler) -> Handler:
            full = pattern.replace("@", "~/v/(?P<revision>[^/]+)").replace("~", self.prefix)
            ending = re.split(r"[^\w/]", pattern)[-1]
            self.append(Route(method, full, ending, handler, **settings))
            return handler

        return register


SHELL = Routes("/a/(?P<place>[^/]+)/_mostra")
FRAME = Routes("/_mostra")
VIEW = {"viewId": shapes.identifier("vw")}


class Visit:
    def __init__(self, request: Request, site: Site, route: Route, parts: dict[str, str]) -> None:
        self.request = request
        self.site = site
        self.route = route
        self.parts = parts
        self.instance = site.entrance.instance
        #: The id in the shell's path, or the frame's artifact.
        self.place = site.frame_of or parts.get("place", "")
        self.artifact_id = site.frame_of or site.entrance.artifact_at(self.place)
        self.session: Json = {}
        self.token: Json = {}
        self.body: Json = {}

    @property
    def artifact(self) -> Json:
        return self.instance.artifacts.records[self.artifact_id]

    @property
    def viewer(self) -> Json:
        return self.instance.viewers.records[self.session["viewerId"]]

    def view(self) -> Json:
        """The view that the request names, which this link must have opened for this viewer."""
        view = self.instance.views.records.get(self.body.get("viewId") or self.query("view", VIEW["viewId"]))
        if not view or (view["tokenId"], view["viewerId"]) != (self.token["id"], self.session["viewerId"]):
            raise Refusal("MOSTRA_SUBMIT_VIEW_INVALID", "This link did not open that view for this viewer.")
        return view

    def query(self, name: str, shape: shapes.Shape, default: str | None = None) -> str:
        try:
            return str(shape(self.request.query_params.get(name, default), f"the query's {name}"))
        except shapes.Mismatch as mismatch:
            raise malformed(str(mismatch)) from None

    def require_scope(self, *any_of: str) -> None:
        if not any(scope in self.token["scopes"] for scope in any_of):
            raise Refusal("MOSTRA_HYGIENE_SCOPE_DENIED", f"The link lacks the scope {any_of[0]}.")
