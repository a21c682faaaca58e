"""What the routes' examples share, so that /docs works from top to bottom with nothing typed.

An example names the dataset and the alias below, and anything else by `id_of`. The first job that the page offers
is a logistic regression, so a route can count on two classes, a threshold, coefficients and weights.
"""

# Nobody's own dataset or alias should have these names, as the examples replace and delete them.
DATASET, ALIAS = "example-customers", "example-churn"
KEY, TARGET = "customer_id", "churned"
ROWS = [
    {
        KEY: 1001 + 3 * row,
        "months": (months := 1 + 7 * row % 30),
        "plan": ("basic", "plus")[row % 2],
        TARGET: "yes" if months + 5 * (row % 2) + 4 * (row % 3) < 18 else "no",
    }
    for row in range(30)
]
ROW = {KEY: 2001, "months": 8, "plan": "plus"}
JOB = {"dataset": DATASET, "target": TARGET}
_DIGITS = "0123456789abcdef0123"
FOR_THE_PAGE = {"dataset": DATASET, "target": TARGET, "row": ROW, "digits": _DIGITS}  # which it replaces


def id_of(prefix: str) -> str:
    """The page shows, in its place, the id with this prefix that was last made there."""
    return f"{prefix}_{_DIGITS}"
