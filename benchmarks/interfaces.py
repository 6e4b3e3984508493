"""The pytest plugin and `explore`."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.mostra import BROWSER, HOST, KIT, count
from benchmarks.rows import Row
from benchmarks.timing import Cost, cost

MODULES = {
    "mostra": f"""
from conformance_kit import MOSTRA_SUITE, conformance_tests
test_host = conformance_tests(MOSTRA_SUITE, host={HOST!r}, skip={BROWSER!r})
""",
    "wide": """
from benchmarks.wide_suite import SUITE
from conformance_kit import conformance_tests
test_wide = conformance_tests(SUITE)
""",
    "unrelated": "def test_sum():\n    assert 1 + 1 == 2\n",
}
SEARCH_SECONDS = 5
SUBMIT = {"do": "submit", "artifact": 1, "viewer": "Ada", "answer": "unicode"}


def pytest(directory: Path, module: str, *flags: object, scenarios: int = 0, **options) -> Cost:
    file = directory / f"test_{module}.py"
    file.write_text(MODULES[module])
    env = {"PYTHONPATH": str(Path(__file__).parent.parent), "SCENARIOS": str(scenarios)}
    return cost(sys.executable, "-m", "pytest", "-q", file, *flags, cwd=directory, env=env, **options)


def plugin(unit: float, directory: Path) -> Iterator[Row]:
    # Without pytest-xdist, tests run one at a time, as with `--jobs 1`.
    for how, flags, target in (("one at a time", (), None), ("with `-n 2`", ("-n", 2), 5)):
        each = pytest(directory, "mostra", *flags).seconds / unit / count()
        yield Row(f"The Mostra suite through pytest, {how}", each, "units a scenario", at_most=target)

    loaded = pytest(directory, "unrelated", runs=5).seconds
    without = pytest(directory, "unrelated", "-p", "no:conformance", runs=5).seconds
    yield Row("An unrelated pytest run, against one without the plugin", loaded / without, "times")

    small, large = (pytest(directory, "wide", scenarios=size, code=1) for size in (500, 5000))
    label = f"pytest, 5,000 scenarios ({large.seconds / unit:.0f} units) against 500"
    yield Row(label, large.seconds / small.seconds, "times", at_most=12)
    yield Row("Its memory", large.megabytes, "MB", at_most=150)


def exploring(unit: float, directory: Path) -> Iterator[Row]:
    explore = [KIT, "explore", "--host", HOST]
    with (directory / "log").open("w+") as log:
        spent = cost(*explore, "--seconds", SEARCH_SECONDS, "--seed", 1, stderr=log)
        log.seek(0)
        sequences, steps = map(int, re.findall(r"(\d+) sequences?, (\d+) steps?", log.read())[-1])
    searched = f"`explore --seconds {SEARCH_SECONDS}`"
    yield Row(f"{searched}, with {steps} steps in all", sequences, "sequences")
    yield Row(f"{searched}, from start to exit", spent.seconds, "s", at_most=2 * SEARCH_SECONDS)

    def replay(length: int) -> float:
        file = directory / "sequence.json"
        steps = [{"do": "publish"}, *[SUBMIT] * (length - 1)]
        file.write_text(json.dumps({"schemaVersion": 1, "steps": steps}))
        return cost(*explore, "--replay", file).seconds

    short, long = replay(20), replay(200)
    yield Row(
        f"A replay of 200 steps ({long / unit:.0f} units) against 20", long / short, "times", at_most=12
    )


def measure(unit: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        yield from plugin(unit, Path(scratch))
        yield from exploring(unit, Path(scratch))
