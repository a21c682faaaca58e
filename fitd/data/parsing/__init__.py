"""One grammar for cells, which reads uploads and prediction requests alike."""
