"""How a fault gets between the sound host's parts."""

import json
from collections.abc import Callable
from functools import partial
from typing import Any

from anyio.abc import ByteStream

from reference_host.shim import Shim
from reference_host.store import Json

#: The method that a wrapper stands in front of.
Sound = Callable[..., Any]


class Rig:
    def __init__(self, shim: Shim, stdio: ByteStream) -> None:
        self.shim = shim
        self.stdio = stdio
        self.client = shim.client
        self.ports = shim.ports
        self.store = shim.ports.store

    def change_replies(self, change: Callable[[Json], Json]) -> None:
        """Rewrites each message on its way to the kit."""

        @around(self.stdio, "send")
        async def _(send: Sound, lines: bytes) -> None:
            await send(
                "".join(json.dumps(change(json.loads(line))) + "\n" for line in lines.splitlines()).encode()
            )


Fault = Callable[[Rig], None]
FAULTS: dict[str, Fault] = {}


def fault(install: Fault) -> Fault:
    """Registers a fault under its function's name. The docstring's one line describes it."""
    FAULTS[install.__name__.replace("_", "-")] = install
    return install


def around(part: object, method: str) -> Callable[[Callable[..., Any]], None]:
    """Replaces a method of one object. The wrapper's first argument is the method that it replaces."""
    return lambda wrapper: setattr(part, method, partial(wrapper, getattr(part, method)))
