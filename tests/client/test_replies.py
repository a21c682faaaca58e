"""Typed specs, and what a notebook is given."""

import copy
import json
import pickle
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from fitd.specs.network import ModelSpec

LINEAR = {"model": {"type": "linear_regression"}}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(html)

    def handle_starttag(self, tag, _):
        self.tags.add(tag)

    def handle_data(self, text):
        self.texts.append(text)


def test_a_spec_has_typed_fields_and_is_still_the_document(client, line):
    document = client.get(f"/v1/jobs/{line.id}")["spec"]
    assert (line.spec.target, line.spec.model.type, line.spec.alias) == ("price", "linear_regression", None)
    assert isinstance(client.models.get(line).spec.model, ModelSpec)
    assert line.spec == json.loads(json.dumps(line.spec)) == line.model_dump()["spec"] == document
    for twin in (copy.deepcopy(line), pickle.loads(pickle.dumps(line))):  # as scikit-learn treats an estimator's job
        assert (twin, twin.spec.seed) == (line, 0)
    with pytest.raises(AttributeError, match="no field 'targt'"):
        _ = line.spec.targt
    with pytest.raises(AttributeError, match="as a key"):
        line.spec.seed = 1
    again = client.jobs.wait(client.jobs.submit(line.spec | {"seed": 1}))
    assert (again.spec.seed, again.spec.features) == (1, ["size", "colour"])


def test_a_notebook_shows_results_and_keeps_users_text_as_text(client, shop):
    name = "<img src=x> $a$ &amp;"
    dataset = client.upload(shop.rename(columns={"price": name}))
    sweep = client.sweep(dataset, name, {"hyperparameters.l2": [0.001, 10]}, **LINEAR)
    job = client.jobs.update(sweep.best.job, note=name)
    assert sweep.spec.base.target == name
    for shown in (dataset, job, client.models.get(job)):
        page = Page(shown._repr_html_())
        assert ("table" in page.tags, "img" in page.tags) == (True, False)
        assert name in "".join(page.texts)
        assert max(text.count("$") for text in page.texts) == 1
    assert f"{job.metrics.validation.rmse:.4g}" in Page(job._repr_html_()).texts
    texts = Page(sweep._repr_html_()).texts
    assert texts.index("0.001") < texts.index("10")
    plot = client.plot(job, "predicted_vs_actual")
    assert isinstance(plot, str)
    assert ElementTree.fromstring(plot._repr_svg_()).tag.endswith("svg")
