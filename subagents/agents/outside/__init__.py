"""Outside agents: the team's own coding agents, driven over the Agent Client Protocol (ACP).

`loop` gives one its turn, in the shell's confinement, once `consent` allows. `process` starts it,
as its entry in `adapters` says, and talks to it through `transport`. `updates` turns what it
reports into events, and `gateway` is its only network. `memory` carries it from turn to turn.
`trial` starts one for `gofer doctor`.

Only `adapters` is quick to import.
"""
