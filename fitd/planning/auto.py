"""`auto`: one recipe, sized by the data's shape. All that it chooses is an ordinary field of the spec."""

import math
from typing import NamedTuple

from fitd.encoding.encoder import encoding_of
from fitd.encoding.picture.encoding import Picture
from fitd.families.dense.family import Dense
from fitd.families.dense.optimizer import GRADIENT_OPTIONS
from fitd.families.sizes import columns_of, input_width, labelled_rows, parameter_count
from fitd.families.text import is_text_alone
from fitd.families.trees.family import takes_loss, trees_a_round
from fitd.planning.pictures import picture_recipe, resolve_pictures
from fitd.specs.dataset import Column, Dataset
from fitd.specs.hyperparameters import Cosine, EarlyStopping
from fitd.specs.job import Effort, JobSpec
from fitd.specs.network import HiddenLayer, TreeOptions

LEAST_ROWS = 50  # On fewer, a network cannot be told from noise by the rows that can be spared.
_MOST_BIN_INPUTS, _MOST_BIN_CELLS = 2_048, 2**29
SKEWED = 1.1  # the mean over the median
_MANY_ELEMENTS = 256
_MOST_GUIDED_FEATURES = 2_000  # On more, the trees take longer than the networks.
_WORK_GROWTH = 0.6  # as a power of the rows
_LEAST_EPOCHS, _MOST_EPOCHS = 10, 300
_MOST_TREES_A_ROUND = 32
_TREE_OVERHEAD_ROWS = 2_000  # A tree on no rows takes about as long as this many add.
_TREE_STEPS = 20  # rounds × the learning rate, which most tables need at least


class _Budget(NamedTuple):
    """The work is that at 1,000 rows."""

    network_work: float  # parameters × rows × epochs × networks
    steps: int  # that a network should make
    networks: int
    tree_work: float  # rows × features × trees
    learning_rate: float


_BUDGETS: dict[Effort, _Budget] = {
    "quick": _Budget(1.5e10, 3_000, 2, 1.5e7, 0.1),
    "standard": _Budget(6e10, 10_000, 6, 4e7, 0.05),
    "best": _Budget(2.2e11, 12_000, 10, 6e7, 0.04),
}


def resolve_auto(spec: JobSpec, dataset: Dataset) -> JobSpec:
    """The spec with a family for its type. This is the one place that chooses among them."""
    if follows_recipe(spec):
        spec = _with_recipe(spec.changed(model=spec.model.changed(type="auto")), dataset)
        spec = spec if spec.model.type == "blend" else spec.without("effort")
    else:
        spec = resolve_pictures(spec, dataset, is_auto=False)
    if spec.model.type == "blend" and "blend" in spec.model.given and not spec.model.blend:
        return spec.changed(model=spec.model.without("trees").changed(type="mlp")).without("effort")
    if spec.model.type != "auto":
        return spec
    if spec.model.monotone:
        return spec.changed(model=spec.model.changed(type="trees"))
    regression = "linear_regression" if spec.task == "regression" else "logistic_regression"
    return spec.changed(model=spec.model.changed(type=regression if spec.hyperparameters.solver == "exact" else "mlp"))


def follows_recipe(spec: JobSpec) -> bool:
    """False once the user has begun to write a recipe: then the rest keep their plain defaults."""
    model, options = spec.model, spec.hyperparameters
    written = options.given | (options.model_fields_set & {"early_stopping"})  # Even a null there is a choice.
    own_recipe = model.given & {"layers", "init", "output_activation"} or written & GRADIENT_OPTIONS
    return model.type in ("auto", "blend") and not own_recipe and options.solver != "exact"


def _with_recipe(spec: JobSpec, dataset: Dataset) -> JobSpec:
    model, options, rows = spec.model, spec.hyperparameters, labelled_rows(spec, dataset)
    if spec.task == "regression":
        spec = _for_amounts(spec, dataset)
    if is_text_alone(spec, dataset):
        return spec.changed(model=model.changed(type="text"))
    if (spec := picture_recipe(spec, dataset)).model.type != "auto":
        return spec
    if model.monotone:  # Only trees can promise it.
        return spec
    if rows < LEAST_ROWS and _could_be_exact(spec):
        return spec.changed(hyperparameters=options.filled(solver="exact", l2=_ridge(spec, dataset)))

    features = columns_of(dataset, spec.features)
    is_table = (
        sum(math.prod(one.shape) for one in features if one.shape and not Picture.takes(one, spec)) < _MANY_ELEMENTS
    )
    if is_table:
        layers, bins = [HiddenLayer(units=128 if rows < 100_000 else 256, dropout=0.1)] * 2, _bins(spec, features, rows)
    else:  # Images and other long arrays.
        layers, bins = [HiddenLayer(units=units, dropout=0.2) for units in (512, 256)], 0
    guided = is_table and len(features) <= _MOST_GUIDED_FEATURES
    bags = is_table and _can_bag(spec, dataset)
    validates = bags or "validation" not in spec.split.given or spec.split.validation > 0
    spec = spec.changed(
        model=model.changed(type="blend" if bags else "mlp", layers=layers).filled(blend=validates),
        preprocessing=spec.preprocessing.filled(bins=bins, guided=guided, missing="indicate", level_effects=guided),
    )
    batch = 2 ** round(math.log2(min(max(math.sqrt(rows), 32), 256)))
    epochs, networks = _effort(spec, dataset, batch)
    options = options.changed(
        optimizer="adamw", learning_rate=0.0015 if is_table else 0.001, batch_size=batch, epochs=epochs
    )
    if validates:
        patience = EarlyStopping(patience=max(5, min(30, epochs // 5)))
        options = options.changed(early_stopping=patience, average=min(0.9, round(1 - 4 / epochs, 2)))
    else:
        options = options.changed(epochs=min(epochs, 40), schedule=Cosine(type="cosine"))
    if bags:
        spec = spec.changed(model=spec.model.changed(trees=_trees(spec, dataset)))
    l1 = float(f"{0.003 / math.sqrt(rows):.1e}") if is_table else 0.0
    return spec.changed(model=spec.model.filled(ensemble=networks), hyperparameters=options.filled(l1=l1))


def _can_bag(spec: JobSpec, dataset: Dataset) -> bool:
    is_refused = "blend" in spec.model.given and not spec.model.blend
    is_cheap = trees_a_round(spec, dataset) <= _MOST_TREES_A_ROUND or spec.model.trees is not None
    return is_cheap and takes_loss(spec) and spec.model.bias and not is_refused


def _trees(spec: JobSpec, dataset: Dataset) -> TreeOptions:
    """As many rounds as the work allows, and where those are few, longer steps."""
    rows, trees, budget = labelled_rows(spec, dataset), spec.model.trees or TreeOptions(), _BUDGETS[spec.effort]
    a_round = (rows + _TREE_OVERHEAD_ROWS) * (len(spec.features or []) + 10) * trees_a_round(spec, dataset)
    rounds = min(2_000, max(40, 20 * int(budget.tree_work * (rows / 1_000) ** _WORK_GROWTH / a_round / 20)))
    rate = min(0.3, max(budget.learning_rate, round(_TREE_STEPS / rounds, 2)))
    return trees.filled(rounds=rounds, learning_rate=rate, **({"generated": 0} if spec.effort == "quick" else {}))


def _for_amounts(spec: JobSpec, dataset: Dataset) -> JobSpec:
    targets, preprocessing = columns_of(dataset, spec.targets), spec.preprocessing.filled(extreme_targets="drop")
    # A few positive values may be a stretch of a line that goes on below 0, unless they crowd towards it.
    is_sure = labelled_rows(spec, dataset) >= LEAST_ROWS or all(map(leans_on_zero, targets))
    is_positive = spec.hyperparameters.variance_power or spec.exposure or preprocessing.target_transform == "log"
    if is_sure and not is_positive and all(float(one.min or 0) >= 0 for one in targets):
        preprocessing = preprocessing.filled(non_negative=True)
    return spec.changed(preprocessing=preprocessing)


def leans_on_zero(column: Column) -> bool:
    """Whether its numbers start from 0 up and have a tail above, as counts, claims and prices do."""
    if column.type != "number" or float(column.min or 0) < 0 or not column.mean:
        return False
    zeros = sum(one.count for one in column.values or [] if one.value == 0)
    return column.mean > SKEWED * (column.median or 0) or zeros > 2


def _could_be_exact(spec: JobSpec) -> bool:
    options = spec.hyperparameters
    needs_gradient = "loss" in options.given and options.variance_power is None
    asked = spec.model.given - {"type", "bias"} or "solver" in options.given or needs_gradient
    return not (asked or spec.preprocessing.guided or spec.engine != "auto" or spec.device == "cuda")


def _ridge(spec: JobSpec, dataset: Dataset) -> float:
    """For few rows. Least squares needs none unless the inputs are nearly as many."""
    rows, inputs = labelled_rows(spec, dataset), input_width(spec, dataset)
    if spec.task == "classification":
        return 1 / rows
    return 2 * inputs / rows if inputs > max(2, rows / 4) else 0.0


def _bins(spec: JobSpec, features: list[Column], rows: int) -> int:
    numbers = sum("bins" in encoding_of(one, spec).options and (one.distinct or 0) > 2 for one in features)
    bins = min(32 if rows < 10_000 else 64, min(_MOST_BIN_INPUTS, _MOST_BIN_CELLS // rows) // max(1, numbers))
    return bins if numbers and bins >= 4 else 0


def _effort(spec: JobSpec, dataset: Dataset, batch: int) -> tuple[int, int]:
    """The most epochs, and as many networks as the work allows."""
    rows, budget = labelled_rows(spec, dataset), _BUDGETS[spec.effort]
    affordable = (
        budget.network_work * (rows / 1_000) ** _WORK_GROWTH / (parameter_count(Dense().widths(spec, dataset)) * rows)
    )
    wanted = min(_MOST_EPOCHS, max(40, budget.steps * batch // rows))
    networks = min(budget.networks, max(2, 2 * int(affordable / wanted / 2)))  # even, to keep two cores equally busy
    return max(_LEAST_EPOCHS, min(wanted, int(affordable / networks))), networks
