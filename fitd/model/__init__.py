"""A trained model: the only way to predict or score."""
