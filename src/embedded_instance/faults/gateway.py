"""Faults in what the instance shows to browsers, and takes from them."""

from typing import Any

from embedded_instance.faults.overrides import Sound, overrides
from embedded_instance.gateway import opening, streams
from embedded_instance.gateway.checks import Checks
from embedded_instance.gateway.visits import Visit
from embedded_instance.links import Links
from embedded_instance.tunnels import TunnelEntrance
from embedded_instance.values import Json


@overrides(opening, "headers_for_host")
def leaks_cookies(sound: Sound, visit: Visit) -> Json:
    """The identity port is given every header, the visitor's cookies included."""
    return dict(visit.request.headers)


@overrides(TunnelEntrance, "unnamed_viewer")
def ignores_tailnet_logins(sound: Sound, entrance: TunnelEntrance, token: Json, headers: Json) -> Any:
    """A visitor on the tailnet is as nameless as one on a public link."""
    return sound(entrance, token, {})


@overrides(Links, "is_live")
def never_revokes(sound: Sound, links: Links, token: Json) -> bool:
    """A link opens after it was revoked or rotated."""
    return True


@overrides(Checks, "csrf")
def skips_csrf(sound: Sound, checks: Checks, visit: Visit) -> None:
    """A session's cookie is enough to post, without the CSRF token."""


@overrides(Checks, "origin")
def trusts_any_origin(sound: Sound, checks: Checks, visit: Visit) -> None:
    """A request from another site's page is served."""


@overrides(streams, "may_see")
def hides_new_versions(sound: Sound, visit: Visit, view: Json, event: Json) -> Any:
    """An open page is not told that a new version was published."""
    return event["type"] != "version.published" and sound(visit, view, event)
