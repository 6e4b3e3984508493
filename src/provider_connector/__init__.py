"""An outbound bridge from a Provider Inbox to an existing agent, and a reference inbox to run it against.

The wire, `ref-inbox/1`, is this project's own: nothing here talks to Thesio's network.
"""
