"""One job from end to end: split, encode, fit, score. Nothing here sees the database."""
