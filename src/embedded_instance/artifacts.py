"""Artifacts and their versions."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from embedded_instance import VERSION, sources, switches, twins
from embedded_instance.errors import Refusal, log
from embedded_instance.home import write_file
from embedded_instance.values import Json, base32, digest, given, new_id, pick, timestamp, to_json

if TYPE_CHECKING:
    from embedded_instance.instance import Instance

_ENVIRONMENT_DIGEST = hashlib.sha256(VERSION.encode()).hexdigest()


class Artifacts:
    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.records = instance.ledger.table("artifact")
        self.versions = instance.ledger.table("version")
        self._bindings = instance.ledger.table("path")

    def find(self, ref: Json) -> Json:
        id = ref.get("artifactId") or self.bound_to(ref["path"])
        artifact = self.records.get(id) if id else None
        if not artifact:
            raise Refusal("MOSTRA_ARTIFACT_NOT_FOUND", f"No artifact is known as {id or ref['path']}.")
        return artifact

    def bound_to(self, path: str) -> str | None:
        binding = self._bindings.get(os.path.realpath(path))
        return binding["artifactId"] if binding else None

    def version(self, artifact: Json, wanted: int | str | None = None) -> Json:
        """The version of that number or id, by default the latest."""
        if wanted is None:
            return self.versions[artifact["latest"]]
        for version in self.versions.under(artifact["id"]):
            if wanted in (version["number"], version["id"]):
                return version
        raise Refusal("MOSTRA_ARTIFACT_VERSION_NOT_FOUND", f"The artifact has no version {wanted}.")

    def publish(self, source: Json, policy: Json | None, actor: Json) -> Json:
        """Gives the receipt, less its link. Call it in a transaction."""
        path = os.path.realpath(source.get("path") or self.find(source)["source"])
        files = sources.read_files(Path(path))
        self._instance.faults.reach("publish:after-snapshot")
        build = twins.build(files)
        artifact = self._identify(path, build.manifest, actor)
        version = self.store_version(artifact["id"], files, build)
        known = self.versions.get(version["id"])
        version = known or version | {"number": self.versions.count(artifact["id"]) + 1}
        self.versions.put(version["id"], version, artifact["id"])
        if artifact.get("latest") != version["id"]:
            payload = {"versionId": version["id"], "number": version["number"], "forcedCodes": []}
            payload |= {"republished": True} if known else {}
            cursor = self._instance.events.append(artifact["id"], "version.published", actor, payload)
            artifact |= {"latest": version["id"], "publishedCursor": cursor}
        artifact |= given(source=path, namedPolicy=policy)
        artifact["policy"] = self.policy_in_force(artifact, build.manifest)
        self.records.put(artifact["id"], artifact)
        self._bindings.put(path, {"artifactId": artifact["id"]})
        self._instance.faults.reach("publish:in-commit")
        if not switches.setting("UNVERIFIED_PUBLISH"):
            log("warn", message="The stand-in has no browser, so it published without verifying the page.")
        return {
            "artifactId": artifact["id"],
            "versionId": version["id"],
            "version": version["number"],
            "cursor": artifact["publishedCursor"],
            "reused": bool(known),
        }

    def policy_in_force(self, artifact: Json, manifest: Json) -> Json:
        of_home = self._instance.home.config.get("submission")
        policy: Json = (
            artifact.get("namedPolicy") or of_home or manifest.get("submission") or {"policy": "once"}
        )
        return {"policy": "once", "scope": "per-artifact"} | policy if policy["policy"] == "once" else policy

    def store_version(self, artifact_id: str, files: sources.Files, build: twins.Build) -> Json:
        """Keeps the source and the output in the home, and gives the version's record, less its number."""
        reach = self._instance.faults.reach
        source_digest = digest(files)
        identity = artifact_id.encode() + b"\0" + bytes.fromhex(source_digest + _ENVIRONMENT_DIGEST)
        id = f"ver_{base32(hashlib.sha256(identity).digest())}"
        reach("publish:after-digests")
        reach("publish:after-build")
        write_file(self._archive(artifact_id, source_digest), to_json(files).encode())
        reach("publish:after-archive")
        self._seal(self.directory(id), build.output)
        reach("publish:after-promote")
        return {
            "id": id,
            "publishedAt": timestamp(),
            "sourceDigest": source_digest,
            "envDigest": _ENVIRONMENT_DIGEST,
            "outputDigest": digest(build.output),
            "manifest": build.manifest,
            "declared": [field["id"] for field in build.fields if field["scope"] == "viewer"],
            "functions": build.functions,
        }

    def directory(self, version_id: str) -> Path:
        return self._instance.home.path / "versions" / version_id

    def source_files(self, artifact_id: str, version: Json) -> sources.Files:
        files: sources.Files = json.loads(self._archive(artifact_id, version["sourceDigest"]).read_bytes())
        return files

    def summary(self, artifact: Json) -> Json:
        latest = self.version(artifact)
        return {
            **described(artifact["id"], latest),
            **pick(artifact, "policy", "source", "createdAt"),
            "mode": "spa",
            "latestVersion": _version_summary(latest),
        }

    def detail(self, artifact: Json) -> Json:
        versions = [_version_summary(version) for version in reversed(self.versions.under(artifact["id"]))]
        return {
            **self.summary(artifact),
            "manifest": self.version(artifact)["manifest"],
            "versions": versions,
        }

    def listing(self, family: str | None) -> list[Json]:
        artifacts = sorted(self.records.all(), key=lambda artifact: -int(artifact["publishedCursor"]))
        return [each for each in map(self.summary, artifacts) if family in (None, each.get("family"))]

    def _identify(self, path: str, manifest: Json, actor: Json) -> Json:
        id = manifest.get("id") or self.bound_to(path) or new_id("art")
        if artifact := self.records.get(id):
            if artifact["source"] != path and os.path.exists(artifact["source"]):
                raise Refusal("MOSTRA_PUBLISH_ID_CONFLICT", f"{artifact['source']} already claims {id}.")
            return artifact
        payload = {"title": manifest["title"], "family": manifest.get("family")}
        self._instance.events.append(id, "artifact.created", actor, payload)
        return {"id": id, "createdAt": timestamp()}

    def _archive(self, artifact_id: str, source_digest: str) -> Path:
        return self._instance.home.path / "sources" / artifact_id / f"{source_digest}.json"

    def _seal(self, directory: Path, output: sources.Files) -> None:
        if directory.exists():
            return
        staging = directory.with_name(new_id("staging"))
        staging.mkdir(parents=True)
        for name, text in output.items():
            (staging / name).write_bytes(text.encode())
            (staging / name).chmod(0o444)
        staging.rename(directory).chmod(0o555)


def described(artifact_id: str, version: Json) -> Json:
    """An artifact as one version's manifest describes it."""
    return {
        "id": artifact_id,
        "links": [],
        **pick(version["manifest"], "title", "description", "family", "links"),
    }


def _version_summary(version: Json) -> Json:
    return pick(version, "id", "number", "publishedAt", "sourceDigest", "envDigest", "outputDigest")
