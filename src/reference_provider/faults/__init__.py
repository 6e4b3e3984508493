"""Variants of the reference provider that test the conformance suite: single faults, and legal oddities."""
