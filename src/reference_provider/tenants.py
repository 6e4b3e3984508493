"""What is stored for one credential, and the bounds on it."""

import bisect
import itertools
import json
import re
import time
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

from reference_provider.protocol import Json, Refusal

MIB = 2**20
CANCEL_KEPT_SECONDS = 600


@dataclass(frozen=True)
class Limits:
    """In bytes, as `size_of` counts them."""

    #: Past this, a transcript loses its oldest events and says so (P47).
    transcript: int = 16 * MIB
    #: Past either of these, whatever would store more is refused.
    tenant: int = 64 * MIB
    server: int = 256 * MIB


def size_of(value: object) -> int:
    """Its JSON, and an allowance for the objects that hold it."""
    return len(json.dumps(value)) + 400


@dataclass
class Quota:
    holder: str
    limit: int
    within: "Quota | None" = None
    used: int = 0

    def require_room(self, size: int) -> None:
        if self.used + size > self.limit:
            raise Refusal("rate_limited", f"The {self.holder} is full. Delete an agent to make room.")
        if self.within:
            self.within.require_room(size)

    def add(self, size: int) -> None:
        self.used += size
        if self.within:
            self.within.add(size)


class Entry(NamedTuple):
    serial: int
    size: int
    event: Json


class Transcript:
    _serials = itertools.count(1)

    def __init__(self, quota: Quota) -> None:
        self.quota = quota
        self.entries: list[Entry] = []
        self.truncated = False

    def append(self, event: Json) -> None:
        self.entries.append(entry := Entry(next(self._serials), size_of(event), event))
        self.quota.add(entry.size)
        while self.quota.used > self.quota.limit:
            self.quota.add(-self.entries.pop(0).size)
            self.truncated = True

    def window(self, limit: int | None, before: int | None) -> Json:
        """The newest `limit` events below the serial `before`, oldest first (P44 to P47)."""
        end = len(self.entries) if before is None else bisect.bisect_left(self.entries, (before,))
        start = max(0, end - limit) if limit else 0
        page = {"events": [entry.event for entry in self.entries[start:end]], "truncated": self.truncated}
        return page | {"nextBefore": f"evt_{self.entries[start].serial}"} if start else page


@dataclass
class Agent:
    #: As `agent.list` shows it.
    entry: Json
    transcript: Transcript
    recap: Json
    deleted: bool = False


class Tenant:
    def __init__(self, limits: Limits, server: Quota) -> None:
        self.limits = limits
        self.quota = Quota("tenant's storage", limits.tenant, server)
        self.agents: dict[str, Agent] = {}
        self._cancels: OrderedDict[str, float] = OrderedDict()
        self.quota.require_room(8 * size_of(""))
        self.quota.add(4 * size_of(""))
        self.create("Alpha", "Answers questions on spend.")
        self.create("Beta", "Keeps a transcript of its own.")

    def create(self, name: str, description: str) -> Agent:
        stem = re.sub("[^a-z0-9]+", "-", name.lower()).strip("-") or "agent"
        candidates = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        entry = {"id": next(id for id in candidates if id not in self.agents), "name": name}
        if description:
            entry["description"] = description
        self._resize(size_of(entry))
        # The transcript belongs to the agent, not to its id: a namesake starts afresh (P41).
        transcript = Transcript(Quota("transcript", self.limits.transcript, self.quota))
        agent = self.agents[entry["id"]] = Agent(entry, transcript, recap={})
        return agent

    def rename(self, agent: Agent, name: str) -> None:
        self._resize(size_of(name) - size_of(agent.entry["name"]))
        agent.entry = agent.entry | {"name": name}

    def delete(self, agent: Agent) -> None:
        del self.agents[agent.entry["id"]]
        agent.deleted = True
        self.quota.add(-size_of(agent.entry) - agent.transcript.quota.used)

    def cancel(self, turn_id: str) -> None:
        """Notes a cancel for the turn to find, whether it is running or yet to be sent (P36, P37)."""
        now = time.monotonic()
        while self._cancels and next(iter(self._cancels.values())) < now:
            self.take_cancel(next(iter(self._cancels)))
        self.take_cancel(turn_id)
        self._resize(size_of(turn_id))
        self._cancels[turn_id] = now + CANCEL_KEPT_SECONDS

    def take_cancel(self, turn_id: str) -> bool:
        if self._cancels.pop(turn_id, None) is None:
            return False
        self.quota.add(-size_of(turn_id))
        return True

    def _resize(self, growth: int) -> None:
        if growth > 0:
            self.quota.require_room(growth)
        self.quota.add(growth)
