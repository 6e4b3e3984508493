"""The picture of what a comment points at: the host's if it takes one, else a placeholder."""

from __future__ import annotations

import binascii
import hashlib
import struct
import zlib
from typing import TYPE_CHECKING, NamedTuple

import anyio

from embedded_instance import shapes
from embedded_instance.home import write_file
from embedded_instance.ports import PortFailure
from embedded_instance.values import MIB, Json, pick

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

SUBMIT_PATIENCE = 20
_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PLACEHOLDER_SIDE_LIMIT = 1024
_SIDE = shapes.integer(1, 16384)
_SCREENSHOT = shapes.record({"png": shapes.text(1, 8 * MIB), "width": _SIDE, "height": _SIDE})


class Picture(NamedTuple):
    png: bytes
    width: int
    height: int


class Crops:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self._pending = instance.ledger.table("pending-crop")
        self._finished = anyio.Event()

    def request(self, thread: Json) -> None:
        self._pending.put(thread["id"], pick(thread, "id"), (thread["artifactId"], thread["viewerId"]))
        self._instance.ledger.after_commit(lambda: self._instance.spawn(self._capture, thread["id"]))

    def resume(self) -> None:
        for pending in self._pending.all():
            self._instance.spawn(self._capture, pending["id"])

    async def settled(self, artifact_id: str, viewer_id: str) -> None:
        """Gives a viewer's pending crops some time to get into the submission."""
        with anyio.move_on_after(SUBMIT_PATIENCE):
            while self._pending.first((artifact_id, viewer_id)):
                await self._finished.wait()

    async def from_host(self, thread: Json) -> Picture | None:
        params = pick(thread, "artifactId", "versionId", "viewId", "viewerId", "anchor")
        try:
            params["threadId"] = thread["id"]
            answer = await self._instance.ports.ask("capture.screenshot", params, _SCREENSHOT)
            png = binascii.a2b_base64(answer["png"], strict_mode=True)
        except (PortFailure, ValueError):
            return None
        return Picture(png, answer["width"], answer["height"]) if png.startswith(_PNG_SIGNATURE) else None

    def store(self, picture: Picture) -> Json:
        path = self._instance.home.path / "blobs" / f"{hashlib.sha256(picture.png).hexdigest()}.png"
        try:
            write_file(path, picture.png)
        except OSError as error:
            return {"state": "failed", "path": "", "width": 0, "height": 0, "reason": str(error.strerror)}
        return {"state": "captured", "path": str(path), "width": picture.width, "height": picture.height}

    async def _capture(self, thread_id: str) -> None:
        reviews = self._instance.reviews
        thread = reviews.threads[thread_id]
        crop = self.store(await self.from_host(thread) or placeholder(thread["anchor"]))
        with self._instance.ledger.transaction():
            # The thread may have had replies meanwhile.
            reviews.save(reviews.threads[thread_id] | {"crop": crop})
            self._pending.delete(thread_id)
        self._finished.set()
        self._finished = anyio.Event()


def placeholder(anchor: Json) -> Picture:
    """A grey rectangle of the anchor's size. The stand-in has no browser, and the file says so."""
    rect = anchor.get("rect", {"width": 64, "height": 64})
    width, height = (int(min(max(rect[side], 1), _PLACEHOLDER_SIDE_LIMIT)) for side in ("width", "height"))
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0),
        b"tEXtComment\0A placeholder from the Mostra stand-in, not a picture of the page.",
        b"IDAT" + zlib.compress((b"\0" + b"\xcc" * width) * height),
        b"IEND",
    )
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks
    )
    return Picture(_PNG_SIGNATURE + b"".join(framed), width, height)
