"""The `bash` tool, whose confinement outside agents get too.

`command` checks one command, and `running` runs it. Its `confinement` shows what `mounts` allows,
and has the repository's `environment`. `git_rules` holds the command's git to the path rules, and
`changes` finds and records what the command did.
"""
