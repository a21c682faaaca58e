"""The database: tables, and plain functions over them."""
