"""The CPU engine: training steps compiled by Numba, with no allocation and no Python inside a slice."""
