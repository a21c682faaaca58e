import numpy as np
import pytest

from fitd.errors import InvalidInput
from tests.in_process import Local

X = np.random.default_rng(0).normal(size=100)
LOGISTIC, MORE = {"type": "logistic_regression"}, {"model": {"init": {"model": "m"}}, "hyperparameters": {"epochs": 1}}


def labelled(folder, *labels):
    return Local.of(folder, x=X, y=np.resize(np.array(labels, object), len(X)))


@pytest.mark.parametrize("labels", [["false", "TRUE"], ["5%", "10%"], ["$9", "$10"], ["2,5", "10,5"], [-1, 1]])
def test_the_positive_class_is_the_last_by_value(tmp_path, labels):
    summary = labelled(tmp_path, *labels).train(model=LOGISTIC).outcome.info
    assert (summary.classes, summary.positive_class) == (labels, labels[1])


@pytest.mark.parametrize("wanted", ["0.0", "0", 0])
def test_the_positive_class_may_be_named_in_any_spelling(tmp_path, wanted):
    assert labelled(tmp_path, "0.0", "1.0").resolve(positive_class=wanted)[0].positive_class == "0.0"


def test_two_long_texts_are_no_classes(tmp_path):
    with pytest.raises(InvalidInput, match="free text"):
        labelled(tmp_path, "no", "y" * 600).resolve()


@pytest.mark.parametrize(("before", "later"), [("012", ["0", "1"]), ("01", [0, 1]), ("01", ["1"])])
def test_a_continued_model_keeps_its_classes_and_its_spec_can_be_posted_again(tmp_path, before, later):
    threshold = {"threshold": 0.3} if len(before) == 2 else {}
    parent, data = labelled(tmp_path, *before).train(model=LOGISTIC, **threshold), labelled(tmp_path, *later)
    resolved = data.resolve(parent=parent, **MORE)[0].document()
    summary = data.train(parent=parent, **resolved).outcome.info
    assert (summary.classes, summary.threshold) == (list(before), threshold.get("threshold"))
