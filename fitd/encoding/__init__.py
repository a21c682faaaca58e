"""Columns to a model's inputs, and targets to its outputs."""
