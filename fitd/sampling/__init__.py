"""Which of a stored dataset's rows train and test a model, and reading them in bounded memory."""
