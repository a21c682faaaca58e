"""Gradient boosting. LightGBM grows each tree; the losses, the rounds and the stopping are ours."""
