"""The harness protocol's revision, apart from its models so that a first answer need not load them."""

HARNESS_REVISION = "2026-10-21"
