"""An instance: the parts that work on one home."""

from __future__ import annotations

import os
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import anyio
from anyio.abc import TaskGroup

from embedded_instance import VERSION
from embedded_instance.artifacts import Artifacts
from embedded_instance.crops import Crops
from embedded_instance.entrances import Addressing, Loopback
from embedded_instance.errors import log
from embedded_instance.events import EventLog
from embedded_instance.fields import Fields
from embedded_instance.home import Home
from embedded_instance.ledger import Ledger, Replays
from embedded_instance.links import Links
from embedded_instance.listeners import Listeners
from embedded_instance.mirrors import Mirrors
from embedded_instance.outbox import Outbox
from embedded_instance.ports import Ports
from embedded_instance.results import Results
from embedded_instance.reviews import Reviews
from embedded_instance.rosters import Rosters
from embedded_instance.runs import Runs
from embedded_instance.secret_store import SecretStore
from embedded_instance.shares import Shares
from embedded_instance.signals import Signals
from embedded_instance.submissions import Submissions
from embedded_instance.switches import FaultPoints
from embedded_instance.values import Json, timestamp
from embedded_instance.viewers import Viewers, Views
from embedded_instance.waits import Waits

if TYPE_CHECKING:
    from embedded_instance.connection import Connection
    from embedded_instance.gateway.app import Gateway
    from embedded_instance.remote.client import Remote

_ARCHITECTURES = {"x86_64": "x64", "aarch64": "arm64"}


class Requests:
    """Makes a method's change once for each `requestId`."""

    def __init__(self, ledger: Ledger) -> None:
        self._replays = Replays(ledger, "requestId", "MOSTRA_HOST_REQUEST_ID_REUSED")

    def key(self, method: str, params: Json) -> tuple[str, str] | None:
        return (method, params["requestId"]) if "requestId" in params else None

    def recall(self, method: str, params: Json) -> Json | None:
        return self._replays.recall(self.key(method, params), params)

    def once(self, method: str, params: Json, change: Callable[[], Json]) -> Json:
        return self._replays.once(self.key(method, params), params, change)


class Instance:
    """Everything runs on one thread, so code that does not await is never interleaved."""

    loopback: Loopback

    def __init__(self, home: Home, mode: str, tasks: TaskGroup) -> None:
        self.home = home
        self.mode = mode
        self.tasks = tasks
        self.socket = ""
        self.started_at = timestamp()
        self.last_active = time.monotonic()
        self.stopping = anyio.Event()
        #: The connections that have initialized, oldest first.
        self.sessions: list[Connection] = []
        self.faults = FaultPoints()
        self.ledger = Ledger(home.path / "store" / "ledger.sqlite")
        self.requests = Requests(self.ledger)
        self.events = EventLog(self.ledger)
        self.servers = self.ledger.table("remote-server")
        self.addressing = Addressing(self)
        self.artifacts = Artifacts(self)
        self.crops = Crops(self)
        self.fields = Fields(self)
        self.links = Links(self)
        self.listeners = Listeners(self)
        self.mirrors = Mirrors(self)
        self.outbox = Outbox(self)
        self.ports = Ports(self)
        self.results = Results(self)
        self.reviews = Reviews(self)
        self.rosters = Rosters(self)
        self.runs = Runs(self)
        self.secrets = SecretStore(self)
        self.shares = Shares(self)
        self.signals = Signals(self)
        self.submissions = Submissions(self)
        self.viewers = Viewers(self)
        self.views = Views(self)
        self.waits = Waits(self)

    @cached_property
    def gateway(self) -> Gateway:
        from embedded_instance.gateway.app import Gateway

        return Gateway(self)

    @cached_property
    def remote(self) -> Remote:
        from embedded_instance.remote.client import Remote

        return Remote(self)

    def resume(self) -> None:
        """Takes up what the home's last instance left unfinished."""
        self.addressing.resume()
        self.runs.fail_interrupted()
        self.shares.resume()
        self.crops.resume()
        self.outbox.resume()
        if self.servers.all():
            self.remote.resume()

    async def update_hosted_links(self) -> None:
        if self.servers.all():
            await self.remote.synchronize()

    def spawn(self, work: Callable[..., Awaitable[object]], *arguments: Any) -> None:
        """Starts work that ends with the instance. Its failure is logged and stops nothing else."""

        async def guarded() -> None:
            try:
                await work(*arguments)
            except Exception:
                log("error", message=traceback.format_exc())

        self.tasks.start_soon(guarded)

    def stop(self) -> None:
        self.stopping.set()

    def note_activity(self) -> None:
        self.last_active = time.monotonic()

    def is_busy(self) -> bool:
        return bool(
            self.sessions
            or self.outbox.waiting_owners()
            or self.runs.unfinished.all()
            or self.shares.active()
        )

    def description(self) -> Json:
        machine = os.uname().machine
        return {
            "version": VERSION,
            "home": str(self.home.path),
            "platform": f"{sys.platform}-{_ARCHITECTURES.get(machine, machine)}",
            "pid": os.getpid(),
            "mode": self.mode,
        }

    def status(self) -> Json:
        frames = [{"artifactId": id, "origin": site.origin} for id, site in self.loopback.frames.items()]
        return {
            "instance": self.description(),
            "startedAt": self.started_at,
            "socket": self.socket,
            "connections": len(self.sessions),
            "processes": [],
            "gateway": {"bind": self.loopback.bind, "shell": self.loopback.shell.origin, "artifacts": frames},
            "deliveries": self.outbox.totals(),
            "shares": self.shares.active(),
        }
