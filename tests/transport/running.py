"""Runs the real commands, and sees what they leave behind."""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent
ROOT = HERE.parent.parent


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str
    peak_megabytes: float

    @property
    def outcome(self):
        [outcome] = json.loads(self.stdout)["outcomes"]
        return outcome


def miniature(*arguments):
    return "exec " + shlex.join([sys.executable, "-IS", str(HERE / "miniature.py"), *arguments])


def run(*command):
    """Also holds what is true of every run: no traceback, no terminal escape, and no process left."""
    marker = f"TRANSPORT_TEST_{uuid.uuid4().hex}"
    with tempfile.TemporaryFile("w+") as stdout, tempfile.TemporaryFile("w+") as stderr:
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env={**os.environ, marker: "1"})
        peak = _wait(process)
        stdout.seek(0), stderr.seek(0)
        finished = Finished(process.returncode, stdout.read(), stderr.read(), peak / 2**20)
    assert "Traceback" not in finished.stderr
    assert "\x1b" not in finished.stderr
    assert [
        each.pid for each in psutil.process_iter(["environ"]) if marker in (each.info["environ"] or {})
    ] == []
    return finished


def _wait(process):
    """Gives the most memory that it was seen to hold."""
    watched, peak = psutil.Process(process.pid), 0
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            peak = max(peak, watched.memory_info().rss)
            process.wait(0.02)
    return peak


def judge(host, *flags):
    return run("mostra-conformance", "--host", host, "--only", "session.process-models", *flags)
