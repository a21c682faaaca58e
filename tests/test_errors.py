import pytest

from fitd.errors import nearest, suggestion
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.job import JobSpec

COLUMNS = ["SalePrice", "zip", "Lot Area", "Year Built", "Year Sold", "city", "x", "y"]


@pytest.mark.parametrize(
    ("known", "near", "far"),
    [
        (
            Hyperparameters.model_fields,
            {"epoch": "epochs", "learningrate": "learning_rate", "batch": "batch_size", "Optimiser": "optimizer"},
            ["lr", "max_depth", "layers", "n_estimators", "alpha", "seed"],
        ),
        (JobSpec.model_fields, {"sede": "seed", "traget": "target", "tag": "tags"}, ["name", "label", "test", "notes"]),
        (COLUMNS, {"price": "SalePrice", "zap": "zip", "lot_area": "Lot Area"}, ["cost", "z", "year", "rent", ""]),
    ],
)
def test_a_name_is_suggested_only_when_it_is_near(known, near, far):
    assert {name: nearest(name, known) for name in (*near, *far)} == near | dict.fromkeys(far)


def test_without_a_near_name_the_choices_are_listed():
    assert suggestion("cost", ["city", "zip"]) == "choose from 'city', 'zip'."
