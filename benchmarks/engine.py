"""Each of the engine's commands and reports, on a suite of 500 scenarios and on one of 5,000."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rows import Row
from benchmarks.timing import Cost, cost

WIDE = [sys.executable, Path(__file__).with_name("wide_suite.py")]


def commit(directory: Path) -> None:
    identity = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.com"]
    for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Save"]):
        subprocess.run(["git", "-C", directory, *identity, *words], check=True)


def costs(size: int, directory: Path) -> dict[str, Cost]:
    def wide(*words: object, **options) -> Cost:
        return cost(*WIDE, *words, env={"SCENARIOS": str(size)}, cwd=directory, **options)

    found = {"`--list`": wide("--list"), "A run": wide(code=1), "`--json`": wide("--json", code=1)}
    for name in ("junit", "markdown", "html"):
        found[f"`--{name}`"] = wide(f"--{name}", f"report.{name}", code=1)
    found["`baseline create`"] = wide("baseline", "create", "--baseline", "b.json")
    commit(directory)
    for index in (1, 2):
        with (directory / f"{index}.json").open("w") as report:
            wide("--json", "--baseline", "b.json", "--shard", f"{index}/2", stdout=report)
    found["`merge`"] = wide("merge", "1.json", "2.json")
    found["`baseline prune`"] = wide("baseline", "prune", "--baseline", "b.json", "--mended")
    found["`baseline check`"] = wide("baseline", "check", "--baseline", "b.json", "--since", "HEAD")
    return found


def measure(unit: float) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as few, tempfile.TemporaryDirectory() as many:
        small, large = costs(500, Path(few)), costs(5000, Path(many))
    for work, spent in large.items():
        label = f"{work}, 5,000 scenarios ({spent.seconds / unit:.0f} units) against 500"
        yield Row(label, spent.seconds / small[work].seconds, "times", at_most=12)
    yield Row(
        "Most memory of any of these", max(item.megabytes for item in large.values()), "MB", at_most=150
    )
