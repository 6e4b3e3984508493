"""Listeners on the engine's events, one for each report format."""
