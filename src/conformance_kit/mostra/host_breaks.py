"""The reference host's faults, as breaks for `prove`."""

import shlex
import subprocess
import sys
from contextlib import nullcontext

from conformance_kit.engine.suite import Break
from conformance_kit.mostra.options import MostraOptions

#: -P keeps the files of the working directory from shadowing a module.
RUN_MODULE = (sys.executable, "-P", "-m")


def breaks() -> list[Break[MostraOptions]]:
    """The host is asked for its list, since the kit never imports a reference target."""
    listing = subprocess.check_output([*RUN_MODULE, "reference_host.faults"], text=True)
    return [_broken(*line.split(maxsplit=1)) for line in listing.splitlines()]


def _broken(name: str, description: str) -> Break[MostraOptions]:
    options = MostraOptions(host=shlex.join([*RUN_MODULE, "reference_host", "--break", name]))
    return Break(name, description, lambda: nullcontext(options))
