from docs.generate import codes, table
from docs.generate._suites import SUITES

INTRODUCTION = """# Breaks: proof that every scenario can fail

A break is a reference target with one deliberate fault. A scenario claims the breaks that must fail it, and
`prove` tries every claim: the scenario has to pass on the sound target, and fail on the broken one at a
check, not because the target could not start. For a SHOULD rule, a warning is the catch. `prove` exits 1 if a
claim does not hold, if nothing claims a break, or if a scenario catches nothing.

```sh
mostra-conformance prove                    # `make prove` runs all four suites, as CI does
mostra-conformance prove --only delivery. --json
```

The tables are generated from those claims by `make docs`. Other scenarios may catch a break too.
"""


def render() -> str:
    parts = [INTRODUCTION]
    for suite in SUITES:
        breaks = suite.proof().breaks
        parts.append(f"## `{suite.command}`: {len(breaks)} breaks\n")
        rows = [
            [
                f"`{fault.name}`",
                fault.description,
                codes(item.id for item in suite.scenarios if fault.name in item.catches),
            ]
            for fault in breaks
        ]
        parts.append(table(["Break", "Fault", "Caught by"], rows))
        if manual := [item.id for item in suite.scenarios if item.manual]:
            parts.append(f"Cannot be seen from outside, so never judged: {codes(manual)}.\n")
    return "\n".join(parts)
