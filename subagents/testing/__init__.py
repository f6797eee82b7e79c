"""Test runs, and the searches that are made of them.

`runs` tests one tree and remembers the result, in a `tally`. It writes the tree's files with
`run_files` into one of the `run_folders`, takes the dependencies from `installs`, and runs its
`steps` in the sandbox.

`bisect` and `breaks` are searches. Each asks a `search_runner` for tallies of commits or of their
`trial_merges`. The runner counts and caps the runs, and may hand `run_requests` to workers.
"""
