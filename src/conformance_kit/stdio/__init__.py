"""The bridge between the engine and any child that speaks JSON-RPC on its stdin and stdout."""
