"""Alembic's entry point. `database.migrate` supplies a connection whose transaction holds the migration lock."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], transactional_ddl=True)
context.run_migrations()
