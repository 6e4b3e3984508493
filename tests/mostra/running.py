"""Runs `mostra-conformance` as a user does."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent
BASELINES = HERE.parents[1] / "baselines"
HOST = "mostra-conformance-reference-host"
#: Only the commands of this installation: no node, and no browser.
BARE_PATH = str(Path(sys.executable).parent)


def python(*arguments):
    return shlex.join([sys.executable, *map(str, arguments)])


def host_on(instance_command):
    return f"{HOST} --instance-command {shlex.quote(instance_command)}"


def kit(*arguments, env=None):
    command = ["mostra-conformance", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | (env or {}), timeout=900)


def judge(host, *arguments, env=None):
    """The JSON report, whose verdict must agree with the exit code."""
    done = kit("--host", host, "--json", *arguments, env=env)
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    assert report["ok"] == (done.returncode == 0)
    return report


def ids(report, status):
    return {outcome["id"] for outcome in report["outcomes"] if outcome["status"] == status}


def reasons(report):
    """Why each scenario that did not pass did not."""
    return {each["id"]: each["reason"] for each in report["outcomes"] if each["status"] != "passed"}
