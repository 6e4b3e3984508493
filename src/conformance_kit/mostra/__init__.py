"""The Mostra host suite, and the shim's side of its harness protocol."""
