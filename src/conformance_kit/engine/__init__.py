"""Runs scenarios against a target and judges them. It knows no protocol."""
