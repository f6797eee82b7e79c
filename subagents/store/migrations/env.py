"""Alembic's entry point. `subagents.store.database` passes a connection that holds the lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="gofer_version")
context.run_migrations()
