"""The kit polls fast enough to see a host in the middle of a write, which must change no verdict."""

from tests.mostra.running import HERE, judge, python, reasons


def test_a_copy_that_is_still_being_stored_is_not_missed():
    only = "delivery.submission,delivery.exactly-once,delivery.outbox-replay,remote.delivery"
    assert reasons(judge(python(HERE / "unhurried.py", "once"), "--only", only)) == {}


def test_a_duplicate_that_is_stored_late_is_caught():
    report = judge(python(HERE / "unhurried.py", "twice"), "--only", "delivery.exactly-once")
    assert report["outcomes"][0]["check"] == "stored-once"
