"""Canonical JSON (RFC 8785), and the names that are made from it."""

import hashlib
from typing import Any

import rfc8785


def canonical(value: Any) -> bytes:
    return rfc8785.dumps(value)


def hash_of(value: Any) -> str:
    return "0x" + hashlib.sha256(canonical(value)).hexdigest()


def schema_hash(input_schema: Any, output_schema: Any) -> str:
    return hash_of({"inputSchema": input_schema, "outputSchema": output_schema})


def job_id(intent_hash: str) -> str:
    return "job_" + intent_hash[2:34]
