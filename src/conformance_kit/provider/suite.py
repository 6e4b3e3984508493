"""The provider suite, as data for the engine."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import TYPE_CHECKING

from conformance_kit.engine.context import Context, Declared, Run
from conformance_kit.engine.suite import Proof, Suite, scenarios_in
from conformance_kit.provider.options import Options
from conformance_kit.provider.protocol import Json
from conformance_kit.provider.scenarios import (
    agents,
    credentials,
    history,
    original_calls,
    original_turns,
    replies,
    streams,
    summaries,
)

if TYPE_CHECKING:
    from conformance_kit.provider.session import Session

SCENARIOS = scenarios_in(
    original_calls, original_turns, replies, credentials, agents, streams, history, summaries
)


def share(options: Options, run: Run) -> AbstractAsyncContextManager[Session]:
    from conformance_kit.provider.session import open_session

    return open_session(options, run)


@asynccontextmanager
async def connect(session: Session, context: Context) -> AsyncIterator[Session]:
    # Scenarios only judge recordings, and the session keeps the turns of one agent apart.
    context.declare(Declared(session.options.host, isolated=True))
    yield session


def proof() -> Proof[Options]:
    from conformance_kit.provider.proof import make_proof

    return make_proof()


def event_schema() -> Json:
    from conformance_kit.provider.wire import schema

    return schema()


PROVIDER_SUITE: Suite[Options, Session] = Suite(
    name="provider",
    command="provider-conformance",
    summary="Checks a machine provider over HTTP. The defaults are safe on a production endpoint.",
    options=Options,
    share=share,
    connect=connect,
    scenarios=SCENARIOS,
    proof=proof,
    schemas={"wire": event_schema},
    jobs=len(SCENARIOS),
)
