"""fitd: a service that trains regressions and neural networks and serves their predictions."""
