"""From encoded rows to a predictor. Each family names its trainer here."""
