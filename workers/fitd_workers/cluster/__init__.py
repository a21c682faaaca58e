"""Runs jobs as tasks on a Ray cluster. Only `ray_cluster` imports Ray, which is an extra."""
