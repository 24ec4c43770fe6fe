"""Alembic's entry point. Migrations run inside the caller's transaction."""

from alembic import context

context.configure(**context.config.attributes)
context.run_migrations()
