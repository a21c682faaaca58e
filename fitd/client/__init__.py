"""The Python client. Its public names are those of the `fitd` package, which loads them at their first use."""
