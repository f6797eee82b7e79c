"""Test runs for a search: bisect's, and the radar's.

A `tester` counts and caches them. Each is a `job` that is done here, or by one of the `workers`.
"""
