"""Alembic migrations."""

REVISIONS = ("0001", "0002")
"""Oldest first. Listed here so that a start with nothing to do need not import Alembic."""
