"""Variants of the stand-in with one deliberate fault each, which show that the kit's scenarios can fail."""

from embedded_instance.faults import data, gateway, hosting  # noqa: F401
from embedded_instance.faults.overrides import FAULTS

__all__ = ["FAULTS"]
