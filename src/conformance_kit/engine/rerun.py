"""The command that runs one scenario again."""

import bisect
import dataclasses
import shlex
from collections.abc import Callable
from typing import Any

from conformance_kit.engine.settings import Settings
from conformance_kit.engine.suite import Suite, flag_name, flags_of


class Rerun:
    def __init__(self, suite: Suite[Any, Any], options: Any, settings: Settings) -> None:
        self._ids = sorted(item.id for item in suite.scenarios)
        self._command = suite.command
        self._words: list[str] = []
        flags = flags_of(options)
        for field in dataclasses.fields(options):
            value, name = getattr(options, field.name), flag_name(field.name)
            if field.name not in flags or value == field.default:
                continue
            if flags[field.name].secret:
                self._words += [name, f'"${flags[field.name].env or field.name.upper()}"']
            elif value is True:
                self._words.append(name)
            else:
                for item in value if isinstance(value, tuple) else [value]:
                    self._words += [name, shlex.quote(str(item))]
        if settings.timeout != Settings.timeout:
            self._words += ["--timeout", f"{settings.timeout:g}"]

    def command(self, id: str, redact: Callable[[str], str]) -> str:
        """A secret may also stand inside another flag, such as a host's command."""
        # --only takes prefixes, so ids that merely begin with this one are skipped.
        longer = self._ids[bisect.bisect(self._ids, id) : bisect.bisect(self._ids, id + "\U0010ffff")]
        skip = ["--skip", shlex.quote(",".join(longer))] if longer else []
        return " ".join([self._command, *map(redact, self._words), "--only", shlex.quote(id), *skip])
