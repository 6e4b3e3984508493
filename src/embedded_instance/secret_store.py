"""Secrets for server code. A value is written to its own file and to nothing else."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from embedded_instance import shapes
from embedded_instance.errors import Refusal
from embedded_instance.home import write_file
from embedded_instance.ports import PortFailure
from embedded_instance.values import KIB, Json, given, timestamp, utf8

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

NAME = shapes.matching("[A-Za-z_][A-Za-z0-9_.-]{0,127}")
VALUE = shapes.where(
    lambda value: isinstance(value, str) and 1 <= len(utf8(value)) <= 64 * KIB, "a string of 1 byte to 64 KiB"
)


class SecretStore:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance

    def set(self, name: str, value: str, artifact_id: str | None) -> Json:
        path = self._directory(artifact_id) / name
        write_file(path, utf8(value))
        return _entry(path, artifact_id)

    def listing(self, artifact_id: str | None) -> list[Json]:
        """The home's secrets, then the artifact's."""
        return [
            _entry(path, owner)
            for owner in dict.fromkeys([None, artifact_id])
            for path in sorted(self._directory(owner).glob("[!.]*"))
        ]

    def delete(self, name: str, artifact_id: str | None) -> bool:
        path = self._directory(artifact_id) / name
        existed = path.exists()
        path.unlink(missing_ok=True)
        return existed

    async def resolve(self, artifact_id: str, name: str) -> str:
        """The host's value, else the artifact's, else the home's. A host that fails has no fallback."""
        try:
            NAME(name, "its name")
            value = await self.from_host(artifact_id, name)
        except (shapes.Mismatch, PortFailure) as error:
            raise Refusal("MOSTRA_SECRET_MISSING", f"The secret cannot be read: {error}.") from None
        value = self.from_home(artifact_id, name) if value is None else value
        if value is None:
            raise Refusal("MOSTRA_SECRET_MISSING", f"No secret is named {name}.")
        return value

    async def from_host(self, artifact_id: str, name: str) -> str | None:
        if not self._instance.ports.registrants("secrets"):
            return None
        params, shape = {"artifactId": artifact_id, "name": name}, shapes.either(shapes.STRING, shapes.NULL)
        value: str | None = await self._instance.ports.ask("secrets.get", params, shape)
        return value

    def from_home(self, artifact_id: str, name: str) -> str | None:
        for path in self._directory(artifact_id) / name, self._directory(None) / name:
            if path.exists():
                return path.read_bytes().decode(errors="surrogatepass")
        return None

    def _directory(self, artifact_id: str | None) -> Path:
        return self._instance.home.path / "secrets" / (f"artifacts/{artifact_id}" if artifact_id else "home")


def _entry(path: Path, artifact_id: str | None) -> Json:
    scope = "artifact" if artifact_id else "home"
    return given(
        name=path.name, scope=scope, artifactId=artifact_id, updatedAt=timestamp(path.stat().st_mtime)
    )
