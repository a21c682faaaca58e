"""Gradient descent: one epoch loop and two engines."""
