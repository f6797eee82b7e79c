"""Branches that git merges without a word, and that fail the tests together."""
