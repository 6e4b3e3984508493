"""The reference gateway. Its ledger holds play money."""
