"""Alembic migrations, the same for SQLite and PostgreSQL. A released one is never edited."""
