"""Gofer's own checkouts, the tests that run on them, and what a run has changed in any checkout."""
