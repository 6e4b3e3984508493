"""The jobs that a connector is leaving alone for a while."""

import math
from collections.abc import Callable
from typing import NamedTuple

import anyio

#: A job that is forgotten is only looked at again sooner.
REMEMBERED = 2048


class _Rest(NamedTuple):
    times: int
    until: float


class Backlog:
    def __init__(self) -> None:
        self._rests: dict[str, _Rest] = {}

    def put_off(self, job_id: str, backoff: Callable[[int], float]) -> None:
        """Each time, the same job may rest for longer."""
        times = self._rests.pop(job_id, _Rest(0, 0)).times
        self._rests[job_id] = _Rest(times + 1, anyio.current_time() + backoff(times))
        if len(self._rests) > REMEMBERED:
            del self._rests[next(iter(self._rests))]

    def forget(self, job_id: str) -> None:
        self._rests.pop(job_id, None)

    def resting(self) -> tuple[list[str], float]:
        """Their ids, and the seconds until the first of them is due."""
        now = anyio.current_time()
        left = {job_id: rest.until - now for job_id, rest in self._rests.items() if rest.until > now}
        return list(left), min(left.values(), default=math.inf)
