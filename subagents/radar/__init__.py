"""Which work in progress git will not be able to merge, found by trial merges."""
