"""What the encodings of text and pictures learn from the target with: linear models, their folds, and stacking."""
