"""Wall time and peak memory of real commands."""

import os
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost(
    *command: object, runs: int = 1, code: int = 0, env: dict[str, str] | None = None, **options
) -> Cost:
    """The median time of a command that must exit with `code`, and the most memory that it held."""
    times, peak = [], 0
    for _ in range(runs):
        with tempfile.TemporaryFile() as log:
            streams = {"stdout": log, "stderr": log} | options
            began = time.perf_counter()
            child = subprocess.Popen([str(word) for word in command], env=os.environ | (env or {}), **streams)
            _, status, usage = os.wait4(child.pid, 0)
            times.append(time.perf_counter() - began)
            child.returncode = os.waitstatus_to_exitcode(status)
            if child.returncode != code:
                log.seek(0)
                raise RuntimeError(
                    f"{command} exited with {child.returncode}:\n{log.read()[-3000:].decode()}"
                )
        peak = max(peak, usage.ru_maxrss)
    # macOS counts bytes, and Linux kilobytes.
    return Cost(statistics.median(times), peak / (2**20 if os.uname().sysname == "Darwin" else 2**10))
