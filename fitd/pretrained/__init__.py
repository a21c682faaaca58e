"""Frozen pretrained networks, as a model holds and runs them. Workers fetch them: see `fitd_workers.pretrained`."""
