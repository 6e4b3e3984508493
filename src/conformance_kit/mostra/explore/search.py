"""Hypothesis makes sequences and shrinks them. A run costs process starts, so few candidates get one."""

import itertools
import random
import tempfile
from collections.abc import Callable
from contextlib import suppress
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
    def writes(do: str, samples: list[str]) -> list[Step]:
        choices = itertools.product(samples, (1, 2), get_args(Person))
        return [
            Write.model_validate({"do": do, "answer": a, "artifact": n, "viewer": v}) for a, n, v in choices
        ]

    # A step is one choice, so that what Hypothesis finds simpler is shorter. Repeats are weights: equal
    # answers expose a wrong key, and steps that start a process are the rarer ones.
    vocabulary = [
        *writes("submit", ["plain"] * 4 + list(SAMPLES)),
        *[Act(do="publish")] * 7,
        *writes("draft", ["plain", "unicode"]),
        *[Act(do="stop")] * 3,
        *[Act(do="kill")] * 9,
        *writes("submit-and-crash", ["plain", "nested"]),
        *[Script(do="script", answer=answer) for answer in get_args(Scripted)],
        *[Script(do="script", answer="accept")] * 4,
    ]
    step = st.sampled_from([step for step in vocabulary if not lacking(step, declared)])
    # In runs of a few, so that shrinking first deletes whole runs.
    runs = st.lists(st.lists(step, max_size=5), max_size=5)
    return runs.map(lambda drawn: tidied(itertools.chain.from_iterable(drawn)))


def search(declared: Declared, seed: int, violates: Callable[[Steps], bool]) -> None:
    """Calls `violates` on new sequences until one does, then on simpler ones. It may raise `OutOfTime`."""
    known: dict[Steps, bool] = {}
    shortest: int | None = None

    def interesting(steps: Steps) -> bool:
        nonlocal shortest
        if steps not in known:
            if not _worth_running(steps, shortest):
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


def _worth_running(steps: Steps, shortest: int | None) -> bool:
    if not any(isinstance(step, Write) for step in steps):
        return False
    if shortest is None:
        return len(steps) >= FEWEST_STEPS
    return len(steps) < shortest or len(steps) == shortest <= POLISHED_LENGTH
