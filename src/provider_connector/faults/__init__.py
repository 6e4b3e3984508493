"""Adapters and connectors with one deliberate fault each, which the suites' `prove` commands must catch."""
