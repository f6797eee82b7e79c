"""Checkpoints of the files that a run changes, and putting those files back.

`checkpoint` keeps one while a run writes, `recovery` completes one whose process was killed, and
`restore` undoes one. What a checkpoint knows is its `state`: `kept_files` and `kept_checkouts`.
On disk it is a folder of `copies`, with a `journal` while a write is under way.

Throughout the package, a path that is a string is relative to the workspace.
"""
