"""Outside agents: the team's own coding agents, driven over the Agent Client Protocol (ACP).

`loop` gives one its turn in the shell's confinement, once `consent` allows. `process` starts it as
its entry in `adapters` says, with the `gateway` as its only network, and `memory` carries it from
turn to turn. `trial` starts one for `gofer doctor`.

The folder `protocol` talks to it, and `tool_server` offers it Gofer's tools. Their libraries are
slow to import, so they are loaded while the agent starts.
"""
