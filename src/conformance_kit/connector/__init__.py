"""Two suites: one for an agent adapter, and one for a connector that runs such adapters."""
