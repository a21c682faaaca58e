"""All that a worker does for a sweep's trials, and for no other job."""
