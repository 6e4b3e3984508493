"""A suite of SCENARIOS scenarios, of which every tenth fails, each in a way of its own."""

import os
from contextlib import asynccontextmanager
from dataclasses import dataclass

from conformance_kit import Declared, Suite, expect, flag, main, scenario


@dataclass(frozen=True)
class Options:
    mended: bool = flag("Half of the failures are fixed.", default=False)


@asynccontextmanager
async def connect(options, context):
    context.declare(Declared("wide", isolated=True))
    for turn in range(10):
        context.record("kit", "target", "request", {"id": turn, "params": {"text": context.id * 5}})
        context.record("target", "kit", "reply", {"id": turn, "result": {"text": context.id * 5}})
    yield options


def numbered(number):
    async def body(options):
        """The target gives back the number that it was sent."""
        for _ in range(5):
            expect("answered", True, equals=True)
        wrong = number % (20 if options.mended else 10) == 0
        expect("same-number", -1 if wrong else number, equals=number)

    return scenario(f"family-{number % 37}.case-{number}")(body)


SCENARIOS = [numbered(number) for number in range(int(os.environ["SCENARIOS"]))]
SUITE = Suite("wide", "wide", "A suite of many scenarios.", Options, connect, SCENARIOS)

if __name__ == "__main__":
    main(SUITE)
