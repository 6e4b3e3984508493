"""Whatever a shim writes or does, the real command gives the right verdict and names the cause."""

import json
import shlex
import sys

import pytest

from tests.transport.miniature import BROKEN, TOLERATED
from tests.transport.running import judge, miniature, run

ONE_SCREEN = 30
START = "harness/start"

NAMED_AT_ONCE = {
    "exits": ["exited with status 3", r"cannot open [/some/path] \x1b[2J"],
    "crashes": ["was killed by SIGKILL"],
    "exits-leaving-grandchild": ["exited with status 4"],
    "closes-stdout": ["closed its stdout"],
    "string-id": ["the id 1, a number", 'the id "1", a string'],
    "wrong-id": ["a reply with the id 1", "the wrong id, 2"],
    "null-id": ["the wrong id, null"],
    "no-id": ['it has no "id"'],
    "no-jsonrpc": ['it lacks "jsonrpc"'],
    "null-error": ['both "result" and "error"'],
    "batch": ["batches are not supported"],
    "no-newline": ["a reply without its newline"],
    "pretty": ["pretty-printed JSON"],
    "python-repr": ["json.dumps"],
    "glued-banner": ["other output shares the reply's line"],
    "latin-1": ["byte 0xe9", "not UTF-8"],
    "utf-16": ["UTF-16"],
    "nan": ["NaN is not a finite number"],
    "deep": ["limit of 200 levels"],
    "endless-line": ["at most 64 MiB"],
    "wrong-shape": ["host is missing"],
    "bare-error": ["no database", "error.data is missing"],
}
NAMED_AT_THE_LIMIT = {
    "unflushed": ["not flushed"],
    "hangs": ["an answer to harness/initialize", "the shim is running"],
    "ignores-sigterm": ["an answer to harness/initialize"],
    "banner-then-hangs": ["not protocol", "Listening on port 3000"],
    "closes-stdin": ["has closed its stdin"],
    "same-id": ["a reply with the id 2", "the wrong id, 1"],
    "floods-stdout": ["not protocol", "log line"],
    "floods-requests": ["an answer to harness/initialize"],
    "floods-stderr": ["an answer to harness/initialize"],
}


def assert_named(finished, phrases):
    assert finished.code == 1
    assert [phrase for phrase in phrases if phrase not in finished.stderr] == [], finished.stderr
    assert len(finished.stderr.splitlines()) <= ONE_SCREEN
    assert finished.peak_megabytes < 150


def test_every_broken_habit_is_tested():
    assert NAMED_AT_ONCE.keys() | NAMED_AT_THE_LIMIT.keys() == BROKEN.keys()


@pytest.mark.parametrize("habit", TOLERATED)
def test_tolerated_output_passes_without_remark(habit):
    finished = judge(miniature(habit))
    assert finished.code == 0, finished.stderr
    assert "note" not in finished.stderr
    assert finished.peak_megabytes < 150


@pytest.mark.parametrize(
    ("habit", "remark"),
    [
        ("banner", "not protocol"),
        ("json-logs", "not protocol"),
        ("logs-its-reply", "not protocol"),
        ("unknown-revision", '"2031-01-01"'),
        ("lingers", "should exit at the end of its input"),
    ],
)
def test_a_harmless_habit_passes_with_one_remark(habit, remark):
    finished = judge(miniature(habit))
    assert finished.code == 0, finished.stderr
    assert finished.stderr.count(remark) == 1


@pytest.mark.parametrize("habit", NAMED_AT_ONCE)
def test_a_flaw_is_named_without_waiting_for_the_time_limit(habit):
    finished = judge(miniature(habit))
    assert_named(finished, NAMED_AT_ONCE[habit])
    assert "none within" not in finished.stderr


@pytest.mark.parametrize("habit", NAMED_AT_THE_LIMIT)
def test_silence_is_explained_at_the_time_limit(habit):
    assert_named(judge(miniature(habit), "--timeout", "2"), NAMED_AT_THE_LIMIT[habit])


def test_a_missing_command_ends_the_whole_run_on_one_screen():
    finished = run("mostra-conformance", "--host", "no-such-shim")
    assert_named(finished, ["status 127", "the command was not found"])


@pytest.mark.parametrize(
    ("habit", "from_method", "cause"),
    [("exits", "harness/initialize", "harness"), ("exits", START, "check"), ("nan", START, "harness")],
)
def test_a_baseline_excuses_a_death_after_the_handshake_but_never_framing(
    tmp_path, habit, from_method, cause
):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps({"schemaVersion": 1, "expectedFailures": {"session.process-models": "x"}}))
    finished = judge(miniature(habit, from_method), "--json", "--baseline", baseline)
    assert finished.outcome["cause"] == cause
    assert finished.outcome["status"] == ("expected-failure" if cause == "check" else "failed")


def test_what_a_shim_does_at_its_last_stop_changes_no_verdict():
    assert judge(miniature("nan", "harness/stop")).code == 0


@pytest.mark.parametrize("habit", ["endless-line", "deep"])
def test_a_limit_is_refused_under_a_memory_cap(habit):
    cap = "import os, resource as r, sys; r.setrlimit(r.RLIMIT_DATA, (300 << 20,) * 2); "
    capped = [sys.executable, "-c", cap + "os.execvp(sys.argv[1], sys.argv[1:])"]
    finished = run(*capped, *shlex.split("mostra-conformance --only session. --host"), miniature(habit))
    assert_named(finished, NAMED_AT_ONCE[habit])


def test_a_command_and_its_variables_may_have_accents_in_an_ascii_locale():
    host = f'test "$WHO" = Lövelace && {miniature("sound")}'
    call = f"run_conformance({host!a}, only='session.process-models', host_env={ {'WHO': 'Lövelace'}!a})"
    script = f"from conformance_kit import run_conformance; exit({call}.exit_code)"
    locale = ["LC_ALL=C", "PYTHONUTF8=0", "PYTHONCOERCECLOCALE=0"]
    assert run("env", *locale, sys.executable, "-c", script).code == 0
