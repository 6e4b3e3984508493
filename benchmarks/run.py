"""Measures every speed target beside its baseline: `python -m benchmarks.run [AREA...]`."""

import importlib
import os
import platform
import sys

from benchmarks.rows import Row
from benchmarks.timing import cost

AREAS = ("mostra", "shim", "instance", "engine", "interfaces", "provider", "connector")


def judged(row: Row) -> str:
    if row.at_most is not None:
        return f"at most {row.at_most:g} | {'met' if row.measured <= row.at_most else 'MISSED'}"
    if row.at_least is not None:
        return f"at least {row.at_least:.3g} | {'met' if row.measured >= row.at_least else 'MISSED'}"
    return " | "


def main() -> None:
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"Python {platform.python_version()}, {machine}")
    for area in sys.argv[1:] or AREAS:
        # Taken again for each area, since a shared machine's speed drifts.
        unit = cost(sys.executable, "-c", "import asyncio", runs=21).seconds
        print(
            f"\n### {area} (unit: {1000 * unit:.0f} ms)\n\n| Work | Measured | Target | |\n|---|---|---|---|"
        )
        for row in importlib.import_module(f"benchmarks.{area}").measure(unit):
            figure = f"{row.measured:.3g}" if row.measured < 1000 else f"{row.measured:,.0f}"
            print(f"| {row.work} | {figure} {row.unit} | {judged(row)} |", flush=True)


if __name__ == "__main__":
    main()
