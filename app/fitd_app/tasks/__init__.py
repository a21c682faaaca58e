"""Tasks that can run in the pool. Each takes a `Library` first; none imports the web framework."""
