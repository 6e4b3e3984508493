"""One pass over a target: runs a body against it, in bounded time, and says how that ended."""

import errno
import itertools
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import anyio
from anyio.abc import TaskGroup

from conformance_kit.engine.context import CURRENT, Context, Declared, Run
from conformance_kit.engine.failures import (
    Failed,
    Skipped,
    UsageError,
    describe_bug,
    describe_os_error,
    first_leaf,
)
from conformance_kit.engine.recordings import Recording
from conformance_kit.engine.suite import Scenario, Suite

#: Neither the target's fault nor ours, and every further scenario would meet it too.
_EXHAUSTED = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENFILE)
_numbers = itertools.count(1)


@dataclass
class Attempt:
    """How a body ended: `context.failure` if it failed, else `skipped`, else it passed with `value`."""

    context: Context
    started: float = field(default_factory=time.monotonic)
    ended: float = 0
    skipped: Skipped | None = None
    value: object = None


class Repetition:
    def __init__(self, suite: Suite[Any, Any], shared: object, run: Run, tasks: TaskGroup) -> None:
        self.suite = suite
        self.run = run
        #: Set when a target first completes its handshake.
        self.handshake = anyio.Event()
        self._shared = shared
        self._tasks = tasks
        self._recordings: dict[Hashable, tuple[anyio.Event, list[Attempt]]] = {}

    async def attempt(self, scenario: Scenario[Any]) -> Attempt:
        async def body(target: object) -> None:
            context = CURRENT.get()
            _require_declared(scenario, context.declared)
            before = context.checks_made
            await scenario.body(target)
            if context.checks_made == before:
                raise Skipped("inconclusive", "nothing that it judges showed in this run")

        if scenario.manual is None:
            return await self.execute(scenario.id, body)
        unrun = Attempt(self._context(scenario.id, anyio.CancelScope()))
        unrun.skipped, unrun.ended = Skipped("inconclusive", scenario.manual), unrun.started
        return unrun

    async def recorded(self, recording: Recording[Any], arguments: tuple[Hashable, ...]) -> Attempt:
        async def make() -> None:
            made.append(await self.execute(recording.name, lambda it: recording.make(it, *arguments)))
            done.set()

        key = (recording, arguments)
        first = key not in self._recordings
        done, made = self._recordings.setdefault(key, (anyio.Event(), []))
        if first:
            # In a task of its own, so that the end of the scenario that asked first cannot spoil it.
            self._tasks.start_soon(make)
        await done.wait()
        return made[0]

    async def execute(self, id: str, body: Callable[[Any], Awaitable[object]]) -> Attempt:
        """Connects, runs `body(target)` and cleans up. Only `UsageError` and cancellation get out."""
        clock = anyio.CancelScope(deadline=anyio.current_time() + self.run.settings.timeout)
        context = self._context(id, clock)
        attempt = Attempt(context)
        work = anyio.CancelScope()
        working = True
        usage_errors: list[UsageError] = []

        async def watch() -> None:
            with clock:
                await anyio.sleep_forever()
            if working:
                # Asked before anything is cancelled, while the evidence is still as it was.
                context.fail(context.failure or _timed_out(context))
                work.cancel()

        def note(error: BaseException) -> None:
            if isinstance(error, BaseExceptionGroup):
                for part in error.exceptions:
                    note(part)
            elif isinstance(error, UsageError):
                usage_errors.append(error)
            elif isinstance(error, OSError) and error.errno in _EXHAUSTED:
                usage_errors.append(UsageError(f"this machine cannot go on: {describe_os_error(error)}"))
            elif isinstance(error, Skipped):
                attempt.skipped = attempt.skipped or error
            else:
                context.fail(error if isinstance(error, Failed) else _our_fault(error))

        token = CURRENT.set(context)
        try:
            async with anyio.create_task_group() as watcher:
                watcher.start_soon(watch)
                try:
                    with work:
                        async with self.suite.connect(self._shared, context) as target:
                            if context.declared is None:
                                context.declare(Declared(self.suite.name))
                            try:
                                attempt.value = await body(target)
                            except (Exception, SystemExit) as error:
                                note(error)
                            working = False
                except Exception as error:
                    note(error)
                working = False
                watcher.cancel_scope.cancel()
        finally:
            CURRENT.reset(token)
        if usage_errors:
            raise usage_errors[0]
        if (failure := context.failure) is not None:
            failure.check = failure.check or ("target-works" if context.declared else "handshake")
            context.held.pop(failure.check, None)
            if context.declared is None and failure.cause == "check":
                failure.cause = "harness"
        attempt.ended = time.monotonic()
        return attempt

    def _context(self, id: str, clock: anyio.CancelScope) -> Context:
        return Context(self, id, self.run.directory / f"s{next(_numbers)}", clock)


@asynccontextmanager
async def open_repetition(suite: Suite[Any, Any], options: object, run: Run) -> AsyncIterator[Repetition]:
    async with suite.share(options, run) if suite.share else nullcontext(options) as shared:
        try:
            async with anyio.create_task_group() as tasks:
                yield Repetition(suite, shared, run, tasks)
                tasks.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise first_leaf(group) from None


def _require_declared(scenario: Scenario[Any], declared: Declared | None) -> None:
    assert declared is not None
    lacking = [f"the feature {name}" for name in scenario.needs if name not in declared.features]
    lacking += [f"the port {name}" for name in scenario.ports if name not in declared.ports]
    if lacking:
        raise Skipped("target", f"the target does not declare {' or '.join(lacking)}")


def _timed_out(context: Context) -> Failed:
    check, expected = context.open_checks[0] if context.open_checks else ("in-time", "")
    failure = next(filter(None, (explain() for explain in context.timeout_explainers)), None) or Failed(
        expected or "the scenario to end",
        f"still waiting at the time limit of {context.run.settings.timeout:g} s",
    )
    failure.check = failure.check or check
    return failure


def _our_fault(error: BaseException) -> Failed:
    likely = "a bug in the kit or in this scenario, not in the target"
    if isinstance(error, AssertionError):
        likely = "a bare `assert`; scenarios use expect() or require(), which name the check"
    return Failed(
        "the scenario's own code to work", describe_bug(error), check="kit", likely=likely, cause="kit"
    )
