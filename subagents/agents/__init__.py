"""Agents: their types, their loop, and how they hand work to each other.

Only `loop` loads the model library, so it is imported when an agent really runs.
"""
