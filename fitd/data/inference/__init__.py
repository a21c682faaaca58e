"""From a column's cells to its type, its spelling and its profile."""
