"""The `reference-inbox` command."""

from provider_connector.extra import require_extra


def main() -> None:
    require_extra("reference-inbox")
    from provider_connector.inbox.cli import run

    run()


if __name__ == "__main__":
    main()
