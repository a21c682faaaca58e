"""A worker process: it claims jobs and runs them."""
