"""Gradient training beside torch, scikit-learn, Keras and JAX."""
