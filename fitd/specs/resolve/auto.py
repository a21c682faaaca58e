"""`auto`: one recipe, sized by the data's shape. All that it chooses is an ordinary field of the spec."""

from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import HiddenLayer
from fitd.specs.resolve.solver import GRADIENT_OPTIONS
from fitd.specs.schedule import OneCycle
from fitd.specs.sizes import labelled_rows


def choose_recipe(spec: JobSpec, dataset: Dataset) -> JobSpec:
    """Fill in the recipe, unless the user has begun to write one: then the rest is the textbook's."""
    model, options = spec.model, spec.hyperparameters
    own_recipe = model.given & {"layers", "init", "output_activation"} or options.given & GRADIENT_OPTIONS
    if model.type != "auto" or own_recipe or options.solver == "exact":
        return spec
    rows = labelled_rows(spec, dataset)
    return spec.changed(
        model=model.changed(type="mlp", layers=[HiddenLayer(units=128, dropout=0.15)] * 2).filled(ensemble=2),
        hyperparameters=options.changed(
            optimizer="adamw",
            learning_rate=0.003,
            batch_size=min(256, max(32, rows // 128)),
            epochs=30,
            schedule=OneCycle(type="one_cycle"),
        ),
        preprocessing=spec.preprocessing.filled(clip=3.0, bins=16, missing="indicate"),
    )
