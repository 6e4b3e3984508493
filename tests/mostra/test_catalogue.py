"""What baselines and other tools rely on: ids, their order, the report's keys and the schemas."""

import json
import subprocess
import sys

import jsonschema
import pytest

from conformance_kit import MOSTRA_SUITE
from tests.mostra.running import HOST, judge, kit

EDITION_1 = """
session.negotiation session.process-models home.authoring-removed home.privacy delivery.submission
delivery.exactly-once delivery.retry delivery.outbox-replay drafts.mirror interaction.policies
events.subscription events.signals interaction.wait interaction.long-lived-state interaction.results
interaction.request-ids interaction.durability ports.identity ports.addressing ports.trusted-controls
ports.secrets ports.server-events viewing.links viewing.hygiene viewing.shell-bridge remote.delivery
remote.relay team.roster team.waits ports.reviews ports.capture
"""


def test_edition_1_has_the_ids_order_and_needs_of_the_npm_kit():
    listed = [json.loads(line) for line in kit("--list", "--json", "--edition", 1).stdout.splitlines()]

    assert [each["id"] for each in listed] == EDITION_1.split()
    assert all("HO-05" in each["covers"] for each in listed)
    assert {
        each["id"]: (each["needs"], each["ports"]) for each in listed if each["needs"] or each["ports"]
    } == {
        "delivery.exactly-once": ([], ["submissions"]),
        "delivery.retry": (["faults"], ["submissions"]),
        "delivery.outbox-replay": (["attach"], ["submissions"]),
        "events.subscription": (["events"], []),
    }


def test_every_scenario_claims_a_break_and_every_break_is_claimed():
    claimed = {name for scenario in MOSTRA_SUITE.scenarios for name in scenario.catches}

    assert [scenario.id for scenario in MOSTRA_SUITE.scenarios if not scenario.catches] == []
    assert claimed == {fault.name for fault in MOSTRA_SUITE.proof().breaks}


def test_the_catalogue_loads_nothing_that_only_a_run_needs():
    code = "import sys, conformance_kit.mostra.suite; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()

    assert not {"anyio", "httpx2", "hypothesis", "playwright", "psutil", "pydantic", "rich"} & set(loaded)


def test_the_json_report_keeps_the_keys_of_the_npm_kit_and_fits_its_schema():
    report = judge(f"{HOST} --standalone", "--only", "home.privacy,delivery.retry")

    jsonschema.validate(report, json.loads(kit("schema", "report").stdout))
    assert (report["schemaVersion"], report["suite"], report["ok"]) == (1, "mostra", True)
    assert report["host"].keys() == {"revision", "host", "ports", "features"}
    assert report["host"]["host"]["name"] == "reference-host-standalone"
    passed, skipped = report["outcomes"]
    assert passed.keys() >= {"id", "title", "covers", "status", "durationMs", "cause", "check"}
    assert (passed["status"], "reason" in passed, type(passed["durationMs"])) == ("passed", False, int)
    assert (skipped["status"], skipped["cause"]) == ("skipped", "target")
    assert "faults" in skipped["reason"]


@pytest.mark.parametrize("name", ["harness", "host"])
def test_a_wire_schema_is_a_valid_schema(name):
    jsonschema.Draft202012Validator.check_schema(json.loads(kit("schema", name).stdout))


def test_the_harness_schema_describes_a_real_exchange(tmp_path):
    sent, answered = tmp_path / "sent", tmp_path / "answered"
    judge(f"tee '{sent}' | {HOST} | tee '{answered}'", "--only", "ports.trusted-controls")
    schema = jsonschema.Draft202012Validator(json.loads(kit("schema", "harness").stdout))
    results = {each["id"]: each["result"] for each in map(json.loads, answered.read_text().splitlines())}

    requests = [json.loads(line) for line in sent.read_text().splitlines()]
    for request in requests:
        schema.validate({request["method"]: {"params": request["params"], "result": results[request["id"]]}})
    assert {each["method"] for each in requests} == schema.schema["properties"].keys() - {"harness/events"}
    assert not schema.is_valid({"harness/store": {"result": {"deliveries": []}}})
    assert not schema.is_valid({"harness/start": {"params": {"home": "/h", "env": {}, "mode": None}}})
