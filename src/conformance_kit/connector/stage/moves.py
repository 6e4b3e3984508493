"""What the recording adapter can be told to do with one attempt at a job."""

from typing import Any, Literal

Move = dict[str, Any]
Kind = Literal["command", "python", "javascript"]

#: Written to stderr by each failing move. A requester must never see it.
PRIVATE_LOG = "a private line from the agent's stderr"

#: Return the job's output.
FINISH: Move = {"do": "finish"}
#: Block until the scenario lets it finish, or until it is aborted.
HOLD: Move = {"do": "hold"}
#: Start a child that ignores SIGTERM, and wait for it.
LINGER: Move = {"do": "linger"}
RAISE: Move = {"do": "raise", "log": PRIVATE_LOG}
RAISE_RETRYABLE: Move = {**RAISE, "retryable": True}
CRASH: Move = {"do": "crash", "log": PRIVATE_LOG}
#: Print a line before the output.
CHATTER: Move = {"do": "chatter", "log": PRIVATE_LOG}


def returning(value: object) -> Move:
    return {"do": "return", "value": value}
