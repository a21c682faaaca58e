"""What `trees` accepts in a spec, and the defaults of any job's trees."""

import math

from fitd.errors import quoted
from fitd.families.base import Cost, Family
from fitd.families.dense.family import default_loss
from fitd.families.dense.optimizer import GRADIENT_OPTIONS
from fitd.families.sizes import base_bytes, columns_of, held_out_by_column, input_width, labelled_rows
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.hyperparameters import EarlyStopping
from fitd.specs.job import JobSpec
from fitd.specs.network import ContinuedInit, ModelSpec, TreeOptions
from fitd.specs.refusals import columns_named, inherited, refusal, refuse_given

_MOST_ROUNDS, _UNWATCHED_ROUNDS = 2_000, 300  # with early stopping, and without
_LEAST_VALIDATION_ROWS = 20
_MOST_TREES = 1_000_000


class Boosted(Family):
    trainer = "fitd_workers.trainers.trees:fit"
    grows_trees = True

    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        model, options, trees = spec.model, spec.hyperparameters, spec.model.trees or TreeOptions()
        reason = "it is an option of networks, and this model is made of trees."
        refuse_given(model, "model.", ["layers", "output_activation", "bias", "ensemble", "blend"], reason)
        if not isinstance(model.init, ContinuedInit):
            refuse_given(model, "model.", ["init"], reason)
        foreign = GRADIENT_OPTIONS - {"epochs", "learning_rate", "early_stopping"} | {"solver", "l1", "l2"}
        refuse_given(options, "hyperparameters.", sorted(foreign), reason)
        refuse_given(
            spec.preprocessing,
            "preprocessing.",
            [name for name in ("bins", "guided") if getattr(spec.preprocessing, name)],
            reason,
        )
        refuse_given(spec, "", ["engine"], reason)
        if spec.device == "cuda":
            raise refusal("device", "trees are grown on a CPU.")
        options = options.filled(loss=default_loss(spec))
        options = options.changed(loss="cross_entropy") if options.loss == "nll" else options
        check_loss(spec)
        _check_monotone(spec, dataset)
        # The two names that any gradient job has for these are taken too.
        renamed = {"epochs": "rounds", "learning_rate": "learning_rate"}
        trees = trees.changed(**{own: getattr(options, name) for name, own in renamed.items() if name in options.given})
        preprocessing = (
            spec.preprocessing if spec.parent else spec.preprocessing.filled(missing="indicate", level_effects=True)
        )
        model, options = model.changed(trees=trees), options.without(*renamed)
        return spec.changed(model=model, hyperparameters=options, preprocessing=preprocessing), []

    def resolve_training(self, spec: JobSpec, dataset: Dataset) -> JobSpec:
        options, trees = spec.hyperparameters, spec.model.trees or TreeOptions()
        validating = spec.split.validation * dataset.rows + held_out_by_column(spec.split, dataset)["validation"]
        is_open = "rounds" not in trees.given and "early_stopping" not in options.model_fields_set
        if is_open and validating >= _LEAST_VALIDATION_ROWS:
            options = options.changed(early_stopping=EarlyStopping())
        if options.early_stopping is None:
            trees = trees.filled(rounds=_UNWATCHED_ROUNDS)
        else:
            options = options.changed(early_stopping=options.early_stopping.filled("min_delta", patience=100))
        return with_trees(spec.changed(hyperparameters=options), dataset, trees)

    def wants_validation(self, spec: JobSpec) -> bool:
        trees, options = spec.model.trees or TreeOptions(), spec.hyperparameters
        return "rounds" not in trees.given and "early_stopping" not in options.model_fields_set

    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        return inherited(model, parent, "model.", "type", "monotone")

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        rows = labelled_rows(spec, dataset)
        return Cost(base_bytes(rows, trees_a_round(spec, dataset)) + tree_bytes(spec, dataset, 1))


def takes_loss(spec: JobSpec) -> bool:
    options = spec.hyperparameters
    return spec.task == "regression" or "loss" not in options.given or options.loss in ("cross_entropy", "nll")


def check_loss(spec: JobSpec) -> None:
    if not takes_loss(spec):
        raise refusal("hyperparameters.loss", "trees learn classes with cross_entropy.")


def trees_a_round(spec: JobSpec, dataset: Dataset) -> int:
    classes = columns_of(dataset, spec.targets)[0].distinct or 0
    return len(spec.targets) if spec.task == "regression" or classes <= 2 else classes


def with_trees(spec: JobSpec, dataset: Dataset, trees: TreeOptions) -> JobSpec:
    """With all options of `model.trees` set. More rows bear larger trees."""
    rows = labelled_rows(spec, dataset)
    leaves = min(128, max(8, round(math.sqrt(rows) / 2.5)))
    trees = trees.filled(
        rounds=_MOST_ROUNDS,
        leaves=2**trees.depth if "depth" in trees.given and trees.depth <= 8 else leaves,
        leaf_rows=min(5, max(1, rows // 40)),
    )
    if trees.rounds * (each := trees_a_round(spec, dataset)) > _MOST_TREES:
        message = f"a model holds at most {_MOST_TREES:,} trees, and each round grows {each:,}."
        raise refusal("model.trees.rounds", message)
    return spec.changed(model=spec.model.changed(trees=trees.filled(*TreeOptions.model_fields)))


def tree_bytes(spec: JobSpec, dataset: Dataset, members: int) -> int:
    """LightGBM itself, the inputs and their bins, the members' scores and gradients, and the leaves' histograms."""
    rows, width = (
        labelled_rows(spec, dataset),
        input_width(spec.changed(preprocessing=spec.preprocessing.changed(bins=0)), dataset),
    )
    histograms = min(members, 8) * min(2**28, 4096 * width * (spec.model.trees or TreeOptions()).leaves)
    return 100 * 2**20 + rows * (9 * width + 64 * members * trees_a_round(spec, dataset)) + histograms


def _check_monotone(spec: JobSpec, dataset: Dataset) -> None:
    for column in columns_named(dataset, "model.monotone", spec.model.monotone or {}):
        if column.name not in (spec.features or []):
            raise refusal("model.monotone", f"{quoted(column.name)} is not among the features.")
        if column.type not in ("number", "boolean") or column.name in (spec.types or {}):
            raise refusal("model.monotone", f"{quoted(column.name)} does not hold numbers.")
        if spec.task == "classification" and spec.positive_class is None:
            raise refusal("model.monotone", "it needs an amount or two classes as the target, and there are more.")
