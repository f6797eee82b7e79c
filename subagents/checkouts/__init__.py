"""Gofer's own checkouts of mirrors, and what a run has changed in any checkout."""
