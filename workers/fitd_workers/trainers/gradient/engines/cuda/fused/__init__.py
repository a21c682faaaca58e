"""A training step as a few Triton kernels, which are compiled once and serve every spec."""
