"""Gradient descent: one epoch loop, and the engines that make its updates."""
