"""Alembic runs this file, on the connection that `store.database.upgrade_schema` gives it."""

from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
