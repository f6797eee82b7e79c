"""Gofer's own checkouts, its work in people's checkouts, and the record of what a run changed."""
