"""Chooses a repository, and makes its diffs, logs and files ready for a model."""
