"""The command `provider-conformance`."""

from conformance_kit import cli
from conformance_kit.provider.suite import PROVIDER_SUITE


def main() -> None:
    cli.main(PROVIDER_SUITE)
