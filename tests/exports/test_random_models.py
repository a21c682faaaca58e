"""Models of every structure, with random weights, against the service's own forward pass."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from fitd.data.parsing.requests import RowParser
from fitd.encoding.encoder import encoding_of
from fitd.encoding.target import ClassTarget, RegressionTarget
from fitd.exports import export
from fitd.families.dense.network import ACTIVATIONS, DenseNetworks, Layer
from fitd.model.trained import Description, TrainedModel
from fitd.specs.dataset import ColumnSchema, Reading
from fitd.specs.job import JobSpec
from tests.encoding.columns import fitted
from tests.exports.samples import asked_rows, mixed_rows, run_numpy, run_onnx

SCHEMAS = [
    ColumnSchema(name="size", type="number"),
    ColumnSchema(name="gappy", type="number"),
    ColumnSchema(name="open", type="boolean"),
    ColumnSchema(name="patch", type="array", shape=[2, 3]),
    ColumnSchema(name="floor", type="number"),
    ColumnSchema(name="town", type="category"),
    ColumnSchema(name="zip", type="category", reading=Reading(width=4)),
    ColumnSchema(name="when", type="datetime"),
]
TRAINING, ASKED = RowParser(SCHEMAS).parse(mixed_rows()), asked_rows()
LABELS = [["no", "yes"], [False, True], [-3, 0, 2**40], [0.5, 2], ["a", "ß", "東"]]


def encodings_of(draw, schema, options):
    kind = encoding_of(schema, JobSpec(dataset="any", target="y", types={"floor": "category"}))
    own = {"max_categories": draw(st.integers(2, 6)), "reference": draw(st.booleans())}
    return fitted(kind, schema.name, TRAINING[schema.name], **options, **own)


@st.composite
def targets(draw, plain):
    if plain or draw(st.booleans()):
        names = ["y", "z"][: draw(st.integers(1, 2))]
        transform = "none" if plain else draw(st.sampled_from(["none", "log", "log1p"]))
        return RegressionTarget(
            names=names, transform=transform, centre=[3, -1][: len(names)], scale=[0.5, 2][: len(names)]
        )
    labels = draw(st.sampled_from(LABELS))
    if len(labels) > 2:
        return ClassTarget(head="softmax", name="y", levels=labels, labels=labels, positive=None, threshold=None)
    head, positive = draw(st.sampled_from(["sigmoid", "softmax"])), draw(st.integers(0, 1))
    threshold = draw(st.sampled_from([0.2, 0.45, 0.7]))
    return ClassTarget(head=head, name="y", levels=labels, labels=labels, positive=positive, threshold=threshold)


@st.composite
def models(draw, plain=False):
    """A `plain` one is a regression on numbers alone that a single network can express."""
    choices = SCHEMAS[:4] if plain else SCHEMAS
    schemas = draw(st.lists(st.sampled_from(choices), min_size=1, unique_by=lambda schema: schema.name))
    options = {
        "intercept": draw(st.booleans()),
        "scale": draw(st.sampled_from(["auto", "robust", "pixel"])),
        "bins": 0 if plain else draw(st.sampled_from([0, 2, 7])),
        "missing": "impute" if plain else draw(st.sampled_from(["impute", "indicate"])),
    }
    target = draw(targets(plain))
    encodings = [one for schema in schemas for one in encodings_of(draw, schema, options)]
    hidden = draw(st.lists(st.sampled_from(list(ACTIVATIONS)), max_size=3))
    activations = [*hidden, draw(st.sampled_from(list(ACTIVATIONS))) if target.head == "values" else "identity"]
    dtype = draw(st.sampled_from([np.float32, np.float64])) if activations == ["identity"] else np.float32
    sizes = [sum(one.width for one in encodings), *(draw(st.integers(1, 5)) for _ in hidden), len(target.outputs())]
    random = np.random.default_rng(draw(st.integers(0, 1000)))
    networks = [
        [
            Layer(random.normal(0, 0.3, (after, before)).astype(dtype), random.normal(size=after).astype(dtype), name)
            for before, after, name in zip(sizes, sizes[1:], activations, strict=False)
        ]
        for _ in range(1 if plain else draw(st.integers(1, 3)))
    ]
    description = Description(
        spec={"dataset": "any", "target": ["y", "z"] if sizes[-1] == 2 and target.head == "values" else "y"},
        features=schemas,
        encodings=encodings,
        clip=None if plain else draw(st.sampled_from([None, 1.5])),
        targets=[],
        target=target,
    )
    return TrainedModel(description, DenseNetworks(networks), np.zeros((0, sizes[-1])))


@settings(max_examples=150)
@given(models())
def test_onnx_matches(model):
    wanted, got = model.predict_rows(ASKED), run_onnx(export(model, "onnx"), ASKED)
    tolerance = 1e-10 if model.predictor.dtype is np.float64 else 5e-5
    if wanted.classes is None:
        np.testing.assert_allclose(got[0], wanted.predictions, tolerance, tolerance, strict=True)
    else:
        np.testing.assert_allclose(got[1], wanted.probabilities, tolerance, tolerance, strict=True)
        assert got[0].tolist() == wanted.predictions


@settings(max_examples=60)
@given(models(plain=True))
def test_the_folded_network_matches(model):
    columns = model.parser.parse(ASKED)
    x = np.concatenate([columns[schema.name].reshape(len(ASKED), -1) for schema in model.schemas], axis=1)
    content = export(model, "npz")
    got = run_numpy(content, np.where(np.isnan(x), run_numpy(content, x)[1]["fill"], x))[0]
    np.testing.assert_allclose(got.ravel(), model.predict(columns).predictions.ravel(), 1e-4, 1e-4)
