"""`ref-inbox/1`. Only `hashes`, `signing` and `client` need the `connector` extra."""
