"""Test runs, and the searches that are made of them.

`runs` tests one tree and remembers the result, in a `tally` and in each test's `history`. It writes
the tree's files with `run_files` into one of the `run_folders`, takes the dependencies from
`installs`, and runs its `steps` in the sandbox. The `runners` give it each test's `results`.

`bisect` and `breaks` are searches. Each asks a `search_runner` for tallies of commits or of their
`trial_merges`, and may have `run_requests` handed to workers. `flaky` experiments on a single tree.
All three keep to the `search_limits`.
"""
