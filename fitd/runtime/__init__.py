"""What every process of the service starts from: its settings, its machine's limits and its log."""
