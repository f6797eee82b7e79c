"""Choosing a repository, and making its diffs, logs and files ready for a model."""
