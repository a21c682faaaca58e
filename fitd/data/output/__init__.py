"""The tables that fitd writes for users."""
