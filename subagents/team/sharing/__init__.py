"""Snapshots of work in progress: taken on a laptop, pushed to the team's remote, read anywhere."""
