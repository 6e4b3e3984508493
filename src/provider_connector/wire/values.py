"""The JSON that may travel: only what every language reads, and so hashes, in the same way."""

import json
from typing import Any

Json = dict[str, Any]

LARGEST_NUMBER = 2**53 - 1


class BadValue(ValueError):
    """Says what the text has wrong, as in "it holds NaN"."""


class TooDeep(BadValue):
    def __init__(self, limit: int) -> None:
        super().__init__(f"it nests deeper than {limit} levels")


def parse(text: str | bytes, max_depth: int) -> Any:
    """Exactly one JSON value. Bytes must be UTF-8."""
    try:
        value = _decode(text if isinstance(text, str) else text.decode())
        check_depth(value, max_depth)
        dump(value)
    except RecursionError:
        raise TooDeep(max_depth) from None
    except UnicodeEncodeError:
        raise BadValue("it holds a lone surrogate") from None
    except UnicodeDecodeError as error:
        raise BadValue(f"byte {error.start} is not UTF-8") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise BadValue(f"it is not one JSON value ({error.msg.removesuffix(' at')} at {place})") from None
    return value


def dump(value: object) -> bytes:
    return _encode(value).encode()


def check_depth(value: object, limit: int) -> None:
    level = [value]
    for _ in range(limit + 1):
        parents = [item.values() if type(item) is dict else item for item in level if type(item) in _NESTED]
        if not parents:
            return
        level = [child for parent in parents for child in parent]  # type: ignore[attr-defined]
    raise TooDeep(limit)


def shorten(text: str, max_bytes: int) -> str:
    return text.encode(errors="replace")[:max_bytes].decode(errors="ignore")


def _object(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        unseen = set(members)
        for name, _ in pairs:
            if name not in unseen:
                raise BadValue(f"it has the key {name[:40]!r} twice")
            unseen.remove(name)
    return members


def _number(text: str) -> int | float:
    number = float(text)
    if not abs(number) <= LARGEST_NUMBER:
        raise BadValue(f"it holds {text[:24]}, which is no number from -(2^53-1) to 2^53-1")
    # 1.0 and 1 have one canonical form, so they must be one value.
    return int(number) if number.is_integer() else number


_NESTED = (dict, list)
_decode = json.JSONDecoder(
    object_pairs_hook=_object, parse_float=_number, parse_int=_number, parse_constant=_number
).decode
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, allow_nan=False).encode
