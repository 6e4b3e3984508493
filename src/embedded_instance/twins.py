"""The fixtures' twins: a page and server functions that behave as the TypeScript would."""

import json
import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from conformance_kit.mostra import fixtures
from embedded_instance import sources
from embedded_instance.sources import Files
from embedded_instance.values import Json

STATIC = Path(__file__).with_name("static")


class ServerApi(Protocol):
    """What server code imports from @mostra/server."""

    async def secret(self, name: str) -> str: ...
    def signal(self, name: str, payload: Any) -> None: ...
    def emit(self, type: str, payload: Any) -> None: ...


async def notify(server: ServerApi, recipient: Any = None, *_: Any) -> str:
    server.signal("mail.sent", {"to": recipient})
    server.emit("host.mail.sent", {"to": recipient})
    return "sent"


async def secret_length(server: ServerApi, name: Any = None, *_: Any) -> int:
    # JavaScript counts UTF-16 units.
    return len((await server.secret(str(name))).encode("utf-16-le", "surrogatepass")) // 2


FUNCTIONS: dict[str, Callable[..., Awaitable[Any]]] = {
    "actions.ts#notify": notify,
    "actions.ts#secretLength": secret_length,
}


class Build(NamedTuple):
    manifest: Json
    fields: list[Json]
    functions: list[str]
    output: Files


def build(files: Files) -> Build:
    """Gives the twin of a fixture, and refuses any other source."""
    code = sources.code_of(files)
    if not any(code == sources.code_of(_fixture(name)) for name in fixtures.FIXTURES):
        raise sources.beyond_the_stand_in(f"this source is none of {', '.join(fixtures.FIXTURES)}")
    manifest, fields = sources.manifest_of(files), sources.fields_of(files)
    page = {
        "title": manifest["title"],
        "heading": re.findall("<h1>(.*)</h1>", sources.entry_of(files))[-1],
        "fields": fields,
        "submit": next((options for (options,) in sources.calls_of("useSubmitControl", files)), None),
    }
    output = {
        "index.html": (STATIC / "page.html").read_text(encoding="utf-8"),
        "page.js": (STATIC / "page.js").read_text(encoding="utf-8"),
        "bridge.js": (STATIC / "bridge.js").read_text(encoding="utf-8"),
        "twin.json": json.dumps(page),
    }
    return Build(manifest, fields, [id for id in FUNCTIONS if id.partition("#")[0] in files], output)


def _fixture(name: str) -> Files:
    return sources.read_files(Path(fixtures.__file__).with_name(name))
