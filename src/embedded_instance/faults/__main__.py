"""`python -m embedded_instance.faults NAME ARGS` is the stand-in with that fault. Alone, it lists them."""

import sys

from embedded_instance.__main__ import main
from embedded_instance.faults import FAULTS

if len(sys.argv) == 1:
    for name, fault in FAULTS.items():
        print(name, fault.description, sep="  ")
elif (name := sys.argv.pop(1)) in FAULTS:
    FAULTS[name].install()
    main()
else:
    print(f"There is no fault {name!r}. Without arguments, this command lists them.", file=sys.stderr)
    sys.exit(2)
