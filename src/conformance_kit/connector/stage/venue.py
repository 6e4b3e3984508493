"""What the scenarios of one run share: the inboxes, and the knowledge that the connector starts at all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.abc import TaskGroup, TaskStatus

from conformance_kit.connector.stage.inbox import Inbox, open_inbox
from conformance_kit.connector.stage.stage import Bench
from conformance_kit.connector.timers import LIMITS
from conformance_kit.engine.context import Context, Declared, Run
from conformance_kit.engine.failures import Failed
from conformance_kit.engine.runner import default_jobs


class Venue:
    def __init__(self, command: str, run: Run, tasks: TaskGroup) -> None:
        self.command = command
        self._run = run
        self._tasks = tasks
        self._inboxes: dict[int, Inbox] = {}
        self._opening = anyio.Lock()
        # Starting is what costs CPU time. A crowd of starts would starve the scenarios that measure time.
        self._starts = anyio.Semaphore(default_jobs())
        self._known_to_start = False

    async def inbox(self, lease_ms: int | None) -> Inbox:
        """One for each length of lease. Stages never meet in it, since each has its own wallets."""
        lease_ms = lease_ms or LIMITS["leaseMs"]
        if lease_ms not in self._inboxes:
            async with self._opening:
                if lease_ms not in self._inboxes:
                    self._inboxes[lease_ms] = await self._tasks.start(self._keep_inbox, lease_ms)
        return self._inboxes[lease_ms]

    async def _keep_inbox(self, lease_ms: int, task_status: TaskStatus[Inbox]) -> None:
        async with open_inbox(self._run, LIMITS | {"leaseMs": lease_ms}) as inbox:
            task_status.started(inbox)
            await anyio.sleep_forever()

    @asynccontextmanager
    async def starting(self, context: Context) -> AsyncIterator[None]:
        with context.clock_stopped():
            await self._starts.acquire()
        try:
            yield
        finally:
            self._starts.release()

    async def admit(self, context: Context) -> Bench:
        """A program that only ever exits with 2 must not pass for one that refuses a bad configuration."""
        bench = Bench(self, context)
        if not self._known_to_start:
            async with bench.stage() as stage:
                child = (await stage.launch()).child
                if not stage.gateway.calls:
                    raise Failed(
                        "a request to CONNECTOR_GATEWAY_URL, given a sound configuration",
                        f"the command {child.describe_exit()} first",
                        check="started",
                    )
            context.stderr_sources.clear()
            self._known_to_start = True
        context.declare(Declared(self.command, isolated=True))
        return bench
