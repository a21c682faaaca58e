"""Arithmetic on arrays: encoding, splits, the forward pass and metrics."""
