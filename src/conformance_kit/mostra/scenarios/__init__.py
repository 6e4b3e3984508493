"""The catalogue, in the order in which it is run and reported."""

from conformance_kit.engine.suite import scenarios_in
from conformance_kit.mostra.scenarios import (
    delivery,
    edition2,
    events,
    identity,
    interaction,
    policies,
    ports,
    remote,
    reviews,
    session,
    team,
    viewing,
)

EDITION_1 = scenarios_in(
    session, delivery, policies, events, interaction, identity, ports, viewing, remote, team, reviews
)
SCENARIOS = [*EDITION_1, *edition2.SCENARIOS]
