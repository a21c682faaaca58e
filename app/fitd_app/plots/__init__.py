"""A job's results, drawn as SVG."""
