"""What `prove` runs: the reference host with a fault of its own, or on a stand-in that has one."""

import shlex
import subprocess
import sys
from contextlib import nullcontext

from conformance_kit.engine.suite import Break, Launch, Proof
from conformance_kit.mostra import host_breaks
from conformance_kit.mostra.options import MostraOptions

FAULTY_STAND_IN = (sys.executable, "-P", "-m", "embedded_instance.faults")


def proof() -> Proof[MostraOptions]:
    return Proof(_reference_host(), [*host_breaks.breaks(), *_instance_breaks()])


def _instance_breaks() -> list[Break[MostraOptions]]:
    listing = subprocess.check_output(FAULTY_STAND_IN, text=True)
    return [
        Break(name, description, _reference_host("--instance-command", shlex.join([*FAULTY_STAND_IN, name])))
        for name, description in (line.split(maxsplit=1) for line in listing.splitlines())
    ]


def _reference_host(*flags: str) -> Launch[MostraOptions]:
    options = MostraOptions(host=shlex.join([sys.executable, "-P", "-m", "reference_host", *flags]))
    return lambda: nullcontext(options)
