"""What is kept of predictions in use: counts for drift, and an alias's log with its outcomes."""
