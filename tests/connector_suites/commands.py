"""Runs the two suites as their users do."""

import json
import os
import secrets
import subprocess
from contextlib import suppress
from dataclasses import dataclass

import psutil


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def outcomes(self):
        return {outcome["id"]: outcome for outcome in json.loads(self.stdout)["outcomes"]}

    def having(self, status):
        return {id: outcome for id, outcome in self.outcomes.items() if outcome["status"] == status}


def run(*command, env=None, cwd=None):
    """Also holds every run to this: it leaves no process behind, and shows no traceback of its own."""
    marker = f"TEST_{secrets.token_hex(8)}"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("THESIO_")}
    done = subprocess.run(
        list(map(str, command)),
        env=inherited | {marker: "1"} | (env or {}),
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert _marked(marker) == []
    assert "\nTraceback" not in f"\n{done.stderr}"
    return Finished(done.returncode, done.stdout, done.stderr)


def _marked(marker):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if marker in process.environ():
                found.append(process.cmdline())
    return found
