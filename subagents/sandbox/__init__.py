"""The sandbox that confines the agent's shell and every test run.

`sandbox` runs a `command` under `bubblewrap`, or else under `landlock`. It adds the operator's
`toolchains`, `registries` and `git_identity`, starts the `services`, serves the `proxy`, and
watches the `limits`.
"""
