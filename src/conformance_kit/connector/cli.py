"""The commands `adapter-conformance` and `connector-conformance`."""

from conformance_kit.cli import main
from conformance_kit.connector.suites import ADAPTER_SUITE, CONNECTOR_SUITE


def adapter_main() -> None:
    main(ADAPTER_SUITE)


def connector_main() -> None:
    main(CONNECTOR_SUITE)
