"""`trees`: gradient-boosted decision trees."""
