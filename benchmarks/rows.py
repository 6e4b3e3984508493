"""One measured figure, beside its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    work: str
    measured: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None
