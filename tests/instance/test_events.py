import pytest

from tests.instance.driver import refused


def test_a_backlog_comes_in_full_pages_after_the_answer(host, form):
    for number in range(130):
        host.patch(form, {"id": "count", "value": number})
    filter = {"artifacts": [form["artifactId"]], "types": ["state.*"]}
    host.heard.clear()
    subscription = host.call("events/subscribe", filter=filter, after="0", name="pager")["subscriptionId"]
    assert not host.heard
    pages = host.hear("events/notify", 2)
    assert [len(page["events"]) for page in pages] == [100, 30]
    assert [int(each["payload"]["revision"]) for page in pages for each in page["events"]] == [*range(1, 131)]

    for cursor in "9" * 19, "1":
        host.call("events/ack", subscriptionId=subscription, cursor=cursor)
    host.call("events/unsubscribe", subscriptionId=subscription)
    with refused("HOST_SUBSCRIPTION_UNKNOWN"):
        host.call("events/ack", subscriptionId=subscription, cursor="1")
    assert host.call("events/subscribe", filter={"types": []}, name="pager")["cursor"] == pages[-1]["cursor"]


@pytest.mark.parametrize(
    ("types", "found"),
    [
        ([], []),
        (["state"], []),
        (["version.*"], ["version.published"]),
        (["version.published", "artifact.created"], ["artifact.created", "version.published"]),
    ],
)
def test_types_match_exactly_or_by_family(host, form, types, found):
    page = host.call("events/read", filter={"artifacts": [form["artifactId"]], "types": types})
    assert [event["type"] for event in page["events"]] == found


def test_a_cursor_never_goes_back(host, form):
    far = "9" * 19
    assert host.call("events/read", after=far) == {"events": [], "cursor": far}
    assert host.call("wait", artifact=form, until="event:state.*", after=far, timeoutMs=0)["cursor"] == far


def test_a_wait_finds_its_event_behind_many_others(host, form):
    for _ in range(40):
        host.patch(form, {"id": "count", "value": 1})
    waiting = host.begin("wait", artifact=form, until="state:later", timeoutMs=60_000)
    revision = host.patch(form, {"id": "later", "value": 1})["revision"]
    assert host.finish(waiting)["event"]["payload"]["revision"] == revision
    assert host.call("wait", artifact=form, until="state:later", timeoutMs=0)["status"] == "satisfied"


@pytest.mark.parametrize("until", ["submitted:2", "submitted:all"])
def test_one_submission_in_all_cannot_be_counted(host, tmp_path, until):
    with refused("TEAM_ROSTER_POLICY"):
        host.call("wait", artifact=host.publish(tmp_path / "form"), until=until, timeoutMs=0)


def test_a_roster_is_complete_only_until_someone_joins(host, tmp_path):
    artifact = host.publish(tmp_path / "form", policy={"policy": "once", "scope": "per-viewer"})

    def add_and_wait(*refs):
        host.call("roster/add", artifact=artifact, respondents=[{"ref": ref} for ref in refs])
        return host.call("wait", artifact=artifact, until="submitted:all", timeoutMs=0)["status"]

    host.visit(artifact, viewer={"ref": "early"}).submit()
    assert add_and_wait("early") == "satisfied"
    assert add_and_wait("late") == "still_waiting"
    with refused("TEAM_ROSTER_TOO_LARGE"):
        add_and_wait(*map(str, range(999)))
    assert host.call("roster/get", artifact=artifact)["counts"]["total"] == 2
