"""One module a command: `commit_msg.py` holds the Typer `app` of `gofer commit-msg`.

A module is imported when its command runs, and all are for `gofer --help`: keep imports light.
"""
