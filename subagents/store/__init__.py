"""Tables, their queries and their migrations, with one module for each topic.

This package knows rows, not features.

A statement that runs on every request is built once, at import, and goes straight to a
connection: building it, or going through the ORM, takes several times as long as running it.
"""
