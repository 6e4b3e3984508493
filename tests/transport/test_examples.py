"""The examples, run as their docs say."""

import json
import re
import shlex
import sys

from tests.transport.running import ROOT, run

MCP = ROOT / "examples" / "mcp"


def mcp_suite(server, *arguments):
    command = shlex.join([sys.executable, str(MCP / server[0]), *server[1:]])
    finished = run(sys.executable, MCP / "suite.py", "--server", command, "--json", *arguments)
    return finished.code, {item["id"]: item for item in json.loads(finished.stdout)["outcomes"]}


def test_the_official_mcp_server_is_conformant_with_its_baseline():
    code, outcomes = mcp_suite(["official_server.py"], "--baseline", MCP / "baseline.json")
    assert {id: item["status"] for id, item in outcomes.items() if item["status"] != "passed"} == {
        "tools.unknown": "expected-failure"
    }
    assert (code, len(outcomes)) == (0, 8)


def test_a_broken_mcp_server_fails_only_the_scenario_that_claims_it():
    code, outcomes = mcp_suite(["faults.py", "wrong-code"])
    failed = {id: item["check"] for id, item in outcomes.items() if item["status"] != "passed"}
    assert (code, failed) == (1, {"errors.unknown-method": "code"})


def test_an_own_scenario_joins_the_mostra_suite():
    flags = ["--host", "mostra-conformance-reference-host", "--only", "ours.", "--json"]
    finished = run(sys.executable, ROOT / "examples" / "own_scenario.py", *flags)
    assert (finished.code, finished.outcome["status"]) == (0, "passed")


def last_listing(page, directory):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    script = directory / "listing.py"
    script.write_text(re.findall(r"```python\n(.*?)```", text, re.DOTALL)[-1], encoding="utf-8")
    return str(script)


def test_the_shim_in_the_docs_works(tmp_path):
    host = shlex.join([sys.executable, last_listing("writing-a-shim.md", tmp_path)])
    finished = run("mostra-conformance", "--host", host, "--only", "session.negotiation", "--json")
    assert (finished.code, finished.outcome["status"]) == (0, "passed")


def test_the_suite_in_the_docs_works(tmp_path):
    server = shlex.join([sys.executable, str(MCP / "plain_server.py")])
    finished = run(sys.executable, last_listing("own-suites.md", tmp_path), "--server", server, "--json")
    assert (finished.code, finished.outcome["status"]) == (0, "passed")
