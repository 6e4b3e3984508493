"""The MOSTRA_TEST_* variables."""

import os
import signal

from embedded_instance.errors import Refusal


def setting(name: str) -> str:
    return os.environ.get(f"MOSTRA_TEST_{name}", "")


def seconds(name: str, default: float) -> float:
    """A switch that is given in milliseconds."""
    value = setting(name)
    return int(value) / 1000 if value.isdecimal() and len(value) < 16 else default


class FaultPoints:
    """The places where MOSTRA_TEST_FAULTS can make the instance fail or die."""

    def __init__(self) -> None:
        entries = (entry.rpartition(":") for entry in setting("FAULTS").split(","))
        self._actions = {
            point.strip(): action.strip()
            for point, _, action in entries
            if action.strip() in ("crash", "throw", "throw-once")
        }

    def reach(self, point: str) -> None:
        action = self._actions.get(point)
        if action == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if action == "throw-once":
            del self._actions[point]
        if action:
            raise Refusal("MOSTRA_HOST_INTERNAL_ERROR", f"MOSTRA_TEST_FAULTS asked for a failure at {point}.")
