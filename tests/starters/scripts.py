"""Runs the shell scripts of a workflow or action as GitHub does."""

import os
import re
import subprocess
import textwrap


def run_last_script(file, directory, **variables):
    script = re.findall(r"^( +)run: \|\n((?:\1 .*\n)+)", file.read_text(), re.MULTILINE)[-1][1]
    assert "${{" not in script
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", textwrap.dedent(script)]
    env = {**os.environ, "RUNNER_TEMP": str(directory), **variables}
    return subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True)
