"""Starts worker processes, keeps them alive, and moves the jobs of those that die."""
