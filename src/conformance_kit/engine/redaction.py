"""Keeps secrets, and unbounded text, out of everything that the kit writes."""

import json
import re
from collections.abc import Iterable
from urllib.parse import quote

from conformance_kit.engine.transcript import TEXT_KEPT
from conformance_kit.engine.values import shared_length

REDACTED = "[redacted]"
TEXT_SHOWN = 2000
#: A shorter secret is also part of ordinary words, so it is only hidden where it stands alone.
DISTINCTIVE_LENGTH = 8
#: Enough of a secret to know it by, when someone else has cut the text in the middle of it.
TELLING_PREFIX = 16


class Redactor:
    def __init__(self, secrets: Iterable[str], patterns: Iterable[str] = ()) -> None:
        forms = {form for secret in secrets if secret for form in _spellings(secret)}
        self._long = sorted(
            (form for form in forms if len(form) >= DISTINCTIVE_LENGTH), key=len, reverse=True
        )
        short = [rf"(?<!\w){re.escape(form)}(?!\w)" for form in forms if len(form) < DISTINCTIVE_LENGTH]
        self._patterns = [re.compile(pattern) for pattern in (*patterns, *short)]

    def __call__(self, text: str) -> str:
        """The text without secrets or lone surrogates, clipped to what a report shows."""
        cut = len(text) >= TEXT_KEPT
        text = text[:TEXT_KEPT]
        for secret in self._long:
            text = _without(secret, text)
        for pattern in self._patterns:
            text = pattern.sub(REDACTED, text)
        if cut or len(text) > TEXT_SHOWN:
            # The end of cut text may hold the beginning of a secret.
            text = text[: min(TEXT_SHOWN, max(0, len(text) - 128) if cut else TEXT_SHOWN)] + " [...]"
        return text.encode(errors="backslashreplace").decode()

    def deep(self, value: object) -> object:
        if isinstance(value, dict):
            return {self(str(key)): self.deep(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.deep(item) for item in value]
        return self(value) if isinstance(value, str) else value


def _spellings(secret: str) -> set[str]:
    escaped = (json.dumps(secret, ensure_ascii=ascii)[1:-1] for ascii in (True, False))
    return {secret, quote(secret, safe="", errors="replace"), *escaped}


def _without(secret: str, text: str) -> str:
    first, *rests = text.split(secret[:TELLING_PREFIX])
    return REDACTED.join([first, *(rest[shared_length(secret[TELLING_PREFIX:], rest) :] for rest in rests)])
