"""Free text: its n-grams and its embedding, boiled down to a score for each output by linear models."""
