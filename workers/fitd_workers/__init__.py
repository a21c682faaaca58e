"""The processes that take jobs from the database and train."""
