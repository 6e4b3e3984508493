"""The shell page, the pages of artifacts, and their files."""

from pathlib import Path

from starlette.responses import Response

from embedded_instance.gateway.responses import MEDIA_TYPES, is_navigation, not_served
from embedded_instance.gateway.visits import FRAME, SHELL, Visit
from embedded_instance.twins import STATIC

_SHELL_POLICY = (
    "default-src 'self'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:;"
    " frame-ancestors 'none'; base-uri 'none'; form-action 'none'; object-src 'none'"
)


@SHELL.on("GET", "/a/(?P<place>[^/]+)(/|/v/[1-9][0-9]*)?", scope=None)
async def shell_page(visit: Visit) -> Response:
    if not visit.artifact_id:
        raise not_served()
    sources = await visit.site.entrance.frame_sources()
    if "[" in sources:  # A policy cannot name an IPv6 address, so the scheme has to do.
        sources = sources.partition("//")[0]
    headers = {
        "x-frame-options": "DENY",
        "cross-origin-opener-policy": "same-origin",
        "content-security-policy": f"{_SHELL_POLICY}; frame-src {sources}",
    }
    return _file(STATIC / "shell.html", headers)


@SHELL.on("GET", r"/_mostra/shell/assets/(?P<name>shell\.js|shell\.css|bridge\.js)", scope=None)
async def shell_asset(visit: Visit) -> Response:
    return _file(STATIC / visit.parts["name"], {})


@FRAME.on("GET", r"~/sw\.js", scope=None)
async def service_worker(visit: Visit) -> Response:
    return _file(STATIC / "sw.js", {"service-worker-allowed": "/"})


@FRAME.on("GET", "/(?!_mostra/)(?P<name>.*)")
async def artifact_file(visit: Visit) -> Response:
    directory = visit.instance.artifacts.directory(visit.session["versionId"])
    files = {path.name: path for path in directory.iterdir()}
    name = visit.parts["name"]
    if name and name not in files and not is_navigation(visit.request.headers):
        raise not_served()
    return _file(files.get(name, directory / "index.html"), _framed_by_shell(visit))


def bootstrap_page(visit: Visit) -> Response:
    return _file(STATIC / "enter.html", _framed_by_shell(visit))


def _framed_by_shell(visit: Visit) -> dict[str, str]:
    return {"content-security-policy": f"frame-ancestors {visit.site.entrance.shell.origin}"}


def _file(path: Path, headers: dict[str, str]) -> Response:
    return Response(
        path.read_bytes(), 200, {"cache-control": "no-cache", **headers}, MEDIA_TYPES[path.suffix]
    )
