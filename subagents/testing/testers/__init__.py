"""Handing the test runs of a search to worker processes."""
