"""`unhurried.py once|twice`: a host that lists a call at once, and the copy that it stores a moment later."""

import sys
from collections import Counter

import anyio

from conformance_kit import serve_harness
from reference_host import Ports, Shim, Store

copies = Counter()


class SlowPorts(Ports):
    async def deliver(self, envelope):
        answer = await super().deliver(envelope)
        with anyio.CancelScope(shield=True):
            await anyio.sleep(0.15)
        id = envelope["deliveryId"]
        copies[id] = 1 if sys.argv[1] == "once" else copies[id] + 1
        return answer


class SlowStore(Store):
    def deliveries(self):
        return [{**entry, "stored": copies[entry["deliveryId"]]} for entry in super().deliveries()]


serve_harness(Shim("unhurried", "1", SlowPorts(SlowStore(), ["submissions"])))
