"""The rules of both suites. These modules load for `--list`, so they import nothing heavy."""
