"""The timers that a connector under test is given, and a way to measure them on a busy machine."""

from collections.abc import Callable

HEARTBEAT_MS = 750
GRACE_MS = 500
#: For the rules that are about a lease's end. It takes four missed heartbeats to lose this one.
SHORT_LEASE_MS = 3000
#: Allowed on top of every upper bound.
MARGIN_MS = 4000
#: The share of a lower bound that must have passed, since timers may fire a little early.
NEARLY = 0.9

#: No lease or probe runs out by itself, so no verdict depends on how fast the machine is.
LIMITS = {
    "leaseMs": 600_000,
    "heartbeatMs": HEARTBEAT_MS,
    "graceMs": GRACE_MS,
    "probeMs": 30_000,
    "retryBaseMs": 50,
    "retryCapMs": 250,
}

_TICK_MS = 20


async def within(ms: float, condition: Callable[[], object]) -> bool:
    """Whether the condition comes true in time. Ticks are counted, so a stalled machine gets longer."""
    import anyio

    for _ in range(int(ms // _TICK_MS)):
        if condition():
            return True
        await anyio.sleep(_TICK_MS / 1000)
    return bool(condition())
