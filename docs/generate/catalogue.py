from docs.generate import codes, table
from docs.generate._suites import SUITES

INTRODUCTION = """# Scenario catalogue

Generated from the code by `make docs`; `--list` prints the same. Ids are never renamed or reused, since
baselines name them. A scenario is skipped when the target does not declare what it needs.
"""


def render() -> str:
    parts = [INTRODUCTION]
    for suite in SUITES:
        parts.append(f"## `{suite.command}`\n")
        editions = sorted(set(suite.editions.values()))
        with_needs = any(item.needs or item.ports for item in suite.scenarios)
        for edition in editions:
            chosen = [item for item in suite.scenarios if item.edition == edition]
            if len(editions) > 1:
                parts.append(f"### Edition {edition}: {len(chosen)} scenarios\n")
            header = ["Id", "Rule", *(["Features", "Ports"] if with_needs else [])]
            rows = [
                [
                    f"`{item.id}`",
                    item.title + (f" *Not judged: {item.manual.rstrip('.')}.*" if item.manual else ""),
                    codes(item.needs),
                    codes(item.ports),
                ][: len(header)]
                for item in chosen
            ]
            parts.append(table(header, rows))
    return "\n".join(parts)
