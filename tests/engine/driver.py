"""Runs the toy suite's real command line."""

import json
import os
import subprocess
import sys
from pathlib import Path

TOY = [sys.executable, str(Path(__file__).with_name("toy.py"))]


def toy(*arguments, plan=None, env=None, **options):
    words = [*TOY, *map(str, arguments), *(["--plan", json.dumps(plan)] if plan is not None else [])]
    env = {**os.environ, **(env or {})}
    done = subprocess.run(words, capture_output=True, encoding="utf-8", timeout=60, env=env, **options)
    assert "Traceback" not in done.stderr
    return done


def outcomes(done):
    return {outcome["id"]: outcome for outcome in json.loads(done.stdout)["outcomes"]}


def refusal(done):
    """The one line of a usage error."""
    assert done.returncode == 2, done.stderr
    [line] = done.stderr.splitlines()
    return line


def write_baseline(path, entries, **more):
    path.write_text(json.dumps({"schemaVersion": 1, "expectedFailures": entries, **more}, indent=2))
    return path


def git(directory, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", "-C", directory, *identity, *arguments], check=True, capture_output=True)


def commit(directory):
    git(directory, "init", "-q")
    git(directory, "add", "-A")
    git(directory, "commit", "-q", "-m", "Save")
