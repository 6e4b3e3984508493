"""The protocols' revisions, apart from their models so that a quick start need not load those."""

HARNESS_REVISION = "2026-10-21"
HOST_REVISION = "2026-10-10"
