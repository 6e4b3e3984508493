"""The HTTP side of an instance: what browsers talk to."""
