"""Exact fits of the three regressions, and their statistics."""
