"""The libraries that only the `connector` extra installs."""

import sys
from importlib.util import find_spec

LIBRARIES = ("eth_keys", "eth_hash", "Crypto", "rfc8785")


def require_extra(program: str) -> None:
    if not all(map(find_spec, LIBRARIES)):
        print(f"{program} needs an extra: pip install 'mostra-conformance[connector]'", file=sys.stderr)
        raise SystemExit(2)
