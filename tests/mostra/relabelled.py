"""The stand-in under a release's version number, so that the kit takes its paths for real Mostra."""

import os
import sys

import embedded_instance

embedded_instance.VERSION = "0.19.0"

if __name__ == "__main__":
    from embedded_instance.__main__ import main

    if log := os.environ.get("RELABELLED_LOG"):
        with open(log, "a") as file:
            print(sys.argv[1], os.environ.get("MOSTRA_TEST_UNVERIFIED_PUBLISH", "verifying"), file=file)
    main()
