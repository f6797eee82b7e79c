"""Tables, their queries and their migrations. One module a topic. It knows rows, not features.

A statement that runs on every request is built once, at import, and goes straight to a
connection: building it, or going through the ORM, takes several times as long as running it.
"""
