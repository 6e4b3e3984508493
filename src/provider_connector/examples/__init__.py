"""Agents to copy. Each is idempotent by job id, even when attempts overlap or are killed."""
