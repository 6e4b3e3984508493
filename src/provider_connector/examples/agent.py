"""An agent as a Python module. Its side effect is to file a report, in the directory AGENT_STATE_DIR.

The report and the job's id are one row, written in one transaction. So there is no moment at which the
effect has happened and is not on record, and no lock that a killed process could leave behind.
"""

import os
import secrets
import sqlite3
from contextlib import closing
from pathlib import Path
from typing import Any

input_schema = {
    "type": "object",
    "properties": {
        "topic": {"type": "string", "minLength": 1},
        "workMs": {"type": "integer", "minimum": 0, "maximum": 600000},
    },
    "required": ["topic"],
}
output_schema = {
    "type": "object",
    "properties": {"summary": {"type": "string"}, "receipt": {"type": "string"}},
    "required": ["summary", "receipt"],
}
sample_input = {"topic": "tides", "workMs": 500}
sample_output = {"summary": "A report on tides.", "receipt": "5f0c2a9e41d7b386"}

STATE = Path(os.environ.get("AGENT_STATE_DIR") or Path.home() / ".local/state/example-agent")
LONGEST_TOPIC = 200


def health() -> dict[str, Any]:
    _query("SELECT 1 FROM reports LIMIT 1")
    return {"ready": True}


def can_accept(intent: dict[str, Any]) -> dict[str, Any]:
    if len(intent["input"]["topic"]) > LONGEST_TOPIC:
        return {"accepted": False, "reason": f"The topic is longer than {LONGEST_TOPIC} characters."}
    return {"accepted": True}


def execute(job: dict[str, Any], *, signal: Any) -> dict[str, str]:
    job_id, request = job["jobId"], job["input"]
    if not effects(job_id):
        # This stands for the real work, which is safe to repeat and to abandon.
        if signal.wait(request.get("workMs", 0) / 1000):
            raise InterruptedError(signal.reason)
        report = f"A report on {request['topic']}.", secrets.token_hex(8)
        # Of attempts that overlap, the first to get here files the report, and all return that one.
        _query("INSERT OR IGNORE INTO reports VALUES (?, ?, ?)", job_id, *report)
    [(summary, receipt)] = _query("SELECT summary, receipt FROM reports WHERE job_id = ?", job_id)
    return {"summary": summary, "receipt": receipt}


def effects(job_id: str) -> int:
    return len(_query("SELECT 1 FROM reports WHERE job_id = ?", job_id))


def _query(statement: str, *values: str) -> list[Any]:
    STATE.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect(STATE / "reports.db", timeout=30, isolation_level=None)) as database:
        if database.execute("PRAGMA user_version").fetchone() == (0,):
            database.execute("CREATE TABLE IF NOT EXISTS reports (job_id TEXT PRIMARY KEY, summary, receipt)")
            database.execute("PRAGMA user_version = 1")
        return database.execute(statement, values).fetchall()
