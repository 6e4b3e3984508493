"""Hypothesis makes sequences and shrinks them. A run costs process starts, so few candidates get one."""

import itertools
import random
import tempfile
from collections.abc import Callable
from contextlib import suppress
from difflib import SequenceMatcher
from typing import get_args

import hypothesis
from hypothesis import strategies as st
from hypothesis.configuration import set_hypothesis_home_dir
from hypothesis.errors import NoSuchExample

from conformance_kit.engine.context import Declared
from conformance_kit.mostra.explore.sequence import (
    SAMPLES,
    Act,
    Person,
    Script,
    Scripted,
    Step,
    Steps,
    Write,
    lacking,
    tidied,
)

#: A shorter sequence costs the same start and the same final check, and tries less.
FEWEST_STEPS = 8
#: Down here a run is cheap enough to spend on plainer answers and viewers, as well as on fewer steps.
POLISHED_LENGTH = 4


class OutOfTime(BaseException):
    """Not an `Exception`, which Hypothesis would take for one more failure."""


def sequences(declared: Declared) -> st.SearchStrategy[Steps]:
    moves = [move for move in _moves() if not any(lacking(step, declared) for step in move)]
    # In runs of a few, so that shrinking first deletes whole runs.
    runs = st.lists(st.lists(st.sampled_from(moves), max_size=4), max_size=5)
    return runs.map(lambda drawn: tidied(step for run in drawn for move in run for step in move))


def _moves() -> list[Steps]:
    """Single steps, then those that mostly matter together. Simpler moves come first; repeats are weights."""

    def writes(do: str, *samples: str) -> list[Write]:
        choices = itertools.product(samples, (1, 2), get_args(Person))
        names = ("do", "answer", "artifact", "viewer")
        return [Write.model_validate(dict(zip(names, (do, *choice), strict=True))) for choice in choices]

    publish, kill, accept = Act(do="publish"), Act(do="kill"), Script(do="script", answer="accept")
    troubles = [Script(do="script", answer=answer) for answer in get_args(Scripted) if answer != "accept"]
    plain, crashes = writes("submit", "plain"), writes("submit-and-crash", "plain")
    singles: list[Step] = [
        *writes("submit", *SAMPLES),
        *(publish, publish, Act(do="stop"), Act(do="stop"), kill, accept, accept),
        *writes("draft", "unicode"),
        *crashes[:2],
        *troubles,
    ]
    return [
        *((step,) for step in singles),
        # Submissions that differ in little expose a wrong key.
        *((step, step) for step in plain),
        *((publish, step, step.model_copy(update={"artifact": 3 - step.artifact})) for step in plain),
        *((step, kill) for step in plain + crashes[:3]),
        *((trouble, step, accept) for trouble in troubles for step in plain[:2]),
    ]


def search(declared: Declared, seed: int, violates: Callable[[Steps], bool]) -> None:
    """Calls `violates` on new sequences until one does, then on simpler ones. It may raise `OutOfTime`."""
    known: dict[Steps, bool] = {}
    shortest: int | None = None

    def interesting(steps: Steps) -> bool:
        nonlocal shortest
        if steps not in known:
            if not _worth_running(steps, shortest, latest=next(reversed(known), ())):
                return False
            known[steps] = violates(steps)
        if known[steps]:
            shortest = min(len(steps), shortest or len(steps))
        return known[steps]

    settings = hypothesis.settings(
        hypothesis.settings.get_profile("default"),
        max_examples=10**9,
        database=None,
        deadline=None,
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
        verbosity=hypothesis.Verbosity.quiet,
    )
    # Hypothesis would otherwise leave a directory of caches wherever the command was typed.
    with tempfile.TemporaryDirectory() as scratch, suppress(OutOfTime, NoSuchExample):
        set_hypothesis_home_dir(scratch)
        hypothesis.find(sequences(declared), interesting, settings=settings, random=random.Random(seed))


def _worth_running(steps: Steps, shortest: int | None, *, latest: Steps) -> bool:
    if not any(isinstance(step, Write) for step in steps):
        return False
    if shortest is None:
        # Hypothesis follows each sequence with slight variations of it, which would use up the time.
        return len(steps) >= FEWEST_STEPS and SequenceMatcher(None, latest, steps).ratio() < 0.4
    return len(steps) < shortest or len(steps) == shortest <= POLISHED_LENGTH
