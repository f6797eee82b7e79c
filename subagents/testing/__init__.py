"""Test runs, and the searches that are made of them: bisect and the search for breaks."""
