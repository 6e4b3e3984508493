#!/usr/bin/env python3
"""The agent in agent.py, as a command. contract.json describes it.

It needs no handler for SIGTERM, since that agent is safe to kill at any moment.
"""

import json
import runpy
import sqlite3
import sys
import threading
from pathlib import Path

EXIT_RETRYABLE = 75


def answer(arguments: list[str]) -> object:
    agent = runpy.run_path(str(Path(__file__).with_name("agent.py")))
    if arguments == ["health"]:
        return agent["health"]()
    given = json.load(sys.stdin.buffer)
    if arguments == ["can-accept"]:
        return agent["can_accept"](given)
    if arguments == ["effects"]:
        return agent["effects"](given["jobId"])
    return agent["execute"](given, signal=threading.Event())


if __name__ == "__main__":
    try:
        print(json.dumps(answer(sys.argv[1:])))
    except sqlite3.OperationalError as error:
        print(f"the reports are out of reach: {error}", file=sys.stderr)
        sys.exit(EXIT_RETRYABLE)
