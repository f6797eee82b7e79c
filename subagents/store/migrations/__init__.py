"""Alembic revisions, numbered like their files: `versions/0002_topic.py` is revision `0002`."""
