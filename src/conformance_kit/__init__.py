"""A conformance kit for Mostra hosts, machine providers and agent adapters."""

__version__ = "0.1.0"
