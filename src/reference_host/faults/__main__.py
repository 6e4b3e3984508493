"""Lists the faults, one a line: the name, two spaces, and what is wrong."""

from reference_host.faults import FAULTS

for name, fault in FAULTS.items():
    print(name, fault.__doc__, sep="  ")
