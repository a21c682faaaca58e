"""Training on a GPU beside torch and JAX. `python -m tests.gpu` runs it."""
