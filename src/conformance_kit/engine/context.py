"""What the engine lends to a suite: one `Run` for the whole, and one `Context` for each scenario."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from conformance_kit.engine.failures import Failed
from conformance_kit.engine.redaction import Redactor
from conformance_kit.engine.settings import Settings
from conformance_kit.engine.transcript import Transcript

if TYPE_CHECKING:
    import anyio

    from conformance_kit.engine.repetition import Repetition


@dataclass(frozen=True)
class Declared:
    """What a target says of itself in its handshake."""

    name: str
    version: str = ""
    ports: Sequence[str] = ()
    features: Sequence[str] = ()
    #: Scenarios can run side by side without changing a verdict.
    isolated: bool = False


@dataclass
class Run:
    settings: Settings
    #: Scratch space, removed when the run ends.
    directory: Path
    #: The name of a variable that every child inherits, by which the run's end finds what escaped.
    marker: str
    on_notice: Callable[[str], None]
    #: More top-level members for the JSON report.
    facts: dict[str, Any] = field(default_factory=dict)
    #: Phrases for the verdict line, such as "on the embedded stand-in, not real Mostra".
    caveats: set[str] = field(default_factory=set)
    #: Counts for the summary: `run.tallies["turns sent"] += 1`.
    tallies: Counter[str] = field(default_factory=Counter)
    #: Values to redact from every scenario's output.
    secrets: set[str] = field(default_factory=set)
    declarations: list[Declared] = field(default_factory=list)
    notices: dict[str, str] = field(default_factory=dict)

    def notice(self, text: str, *, topic: str | None = None) -> None:
        """Tells the user something that changes no verdict, once for each topic."""
        if (topic or text) not in self.notices:
            self.notices[topic or text] = text
            self.on_notice(text)

    def env(self) -> dict[str, str]:
        """A fresh copy of the environment that every child process must start from."""
        return {**os.environ, self.marker: "1"}


class Context:
    def __init__(self, repetition: Repetition, id: str, path: Path, clock: anyio.CancelScope) -> None:
        self.repetition = repetition
        self.run = repetition.run
        self.id = id
        self.path = path
        self.declared: Declared | None = None
        #: Set before `connect`'s clean-up runs, which may then be quick rather than polite.
        self.failure: Failed | None = None
        self.warning: Failed | None = None
        self.transcript = Transcript()
        self.secrets: set[str] = set()
        self.stderr_sources: list[Callable[[], Sequence[str]]] = []
        self.timeout_explainers: list[Callable[[], Failed | None]] = []
        self.held: dict[str, None] = {}
        self.checks_made = 0
        #: Each open `checking` block's name and expectation, outermost first.
        self.open_checks: list[tuple[str, str]] = []
        self.check_sites: dict[str, dict[Hashable, int]] = {}
        #: How many messages had passed when the failure was seen.
        self.failed_after = 0
        self._clock = clock
        self._clock_stops = 0
        self._time_left = math.inf

    @cached_property
    def directory(self) -> Path:
        """This scenario's own directory. Its path is short enough to hold a Unix socket."""
        self.path.mkdir(mode=0o700)
        return self.path

    def env(self) -> dict[str, str]:
        return self.run.env()

    def declare(self, declared: Declared) -> None:
        """Marks the handshake as done. Until then, every failure has the cause "harness"."""
        self.declared = self.declared or declared
        if declared not in self.run.declarations:
            self.run.declarations.append(declared)
        self.repetition.handshake.set()

    def record(self, sender: str, receiver: str, summary: str, body: object = "") -> None:
        """Adds a message to the transcript. The kit calls itself "kit". `body` is text, bytes or JSON."""
        self.transcript.add(sender, receiver, summary, body)

    def secret(self, value: str) -> None:
        """Redacts a value from this scenario's output, wherever and whenever it appears."""
        self.secrets.add(value)

    def notice(self, text: str, *, topic: str | None = None) -> None:
        """Like `Run.notice`, for text that quotes the target, and so may hold this scenario's secrets."""
        self.run.notice(Redactor(self.secrets)(text), topic=topic)

    def watch_stderr(self, last_lines: Callable[[], Sequence[str]]) -> None:
        """Names a source of log lines to show beside a failure. It is read after the clean-up."""
        self.stderr_sources.append(last_lines)

    def explain_timeout(self, explain: Callable[[], Failed | None]) -> None:
        """If time runs out, `explain` is asked for a better failure than a bare timeout."""
        self.timeout_explainers.append(explain)

    def fail(self, failure: Failed) -> None:
        """Fails the scenario from any task, and cancels its body. The first failure stands."""
        if self.failure is None:
            self.failure = failure
            self.failed_after = self.transcript.total
            self._clock.cancel()

    @contextmanager
    def clock_stopped(self) -> Iterator[None]:
        """Time spent queueing behind other scenarios does not count against this one."""
        import anyio

        if self._clock_stops == 0:
            self._time_left = self._clock.deadline - anyio.current_time()
            self._clock.deadline = math.inf
        self._clock_stops += 1
        try:
            yield
        finally:
            self._clock_stops -= 1
            if self._clock_stops == 0:
                self._clock.deadline = anyio.current_time() + self._time_left


CURRENT: ContextVar[Context] = ContextVar("scenario")


def current() -> Context:
    """The context of the scenario or recording that is running."""
    try:
        return CURRENT.get()
    except LookupError:
        raise RuntimeError("checks can only be made while the engine runs a scenario") from None
