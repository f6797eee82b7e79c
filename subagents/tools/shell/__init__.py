"""The `bash` tool.

`command` runs one command, in a sandbox that shows what `mounts` allows. `git_rules` holds the
command's git to the path rules, and `changes` finds and records what the command did.
"""
