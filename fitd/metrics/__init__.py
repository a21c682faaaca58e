"""How good predictions are: scores, curves and intervals."""
