"""The suite for machine providers: JSON-RPC over HTTP, with turns streamed as Server-Sent Events."""
