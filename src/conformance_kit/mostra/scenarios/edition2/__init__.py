"""Edition 2: scenarios aimed at the host's own code. They use nothing that real Mostra lacks."""

from conformance_kit.engine.suite import scenarios_in
from conformance_kit.mostra.scenarios.edition2 import crash, hygiene, identity, payloads, shim, store, stream

SCENARIOS = scenarios_in(store, crash, payloads, identity, stream, hygiene, shim)
