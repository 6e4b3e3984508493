"""Turns a suite into a command line."""

from conformance_kit.cli.command import Command, main

__all__ = ["Command", "main"]
