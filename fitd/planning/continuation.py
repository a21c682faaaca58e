"""What a job takes over from the model that it continues."""

from fitd.families.registry import family_of
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.hyperparameters import Hyperparameters
from fitd.specs.job import JobSpec
from fitd.specs.refusals import inherited, refusal, refuse_given
from fitd.specs.split import Split
from fitd.specs.warnings import warning

SEEN_ROWS = warning(
    "parent_may_have_seen_rows",
    "The continued model may have trained on this job's test rows, so their figures may be too good.",
)


def inherit(spec: JobSpec, parent: JobSpec, dataset: Dataset) -> JobSpec:
    refuse_given(spec, "", ["exclude"], "a continued model keeps its features.")
    if spec.split.folds:
        raise refusal("split.folds", "the continued model may have seen every fold's rows, so scores would mislead.")
    model = spec.model.without("type") if spec.model.type == "auto" else spec.model
    model = family_of(parent).inherit(model, parent.model)
    preprocessing = inherited(
        spec.preprocessing, parent.preprocessing, "preprocessing.", *type(spec.preprocessing).model_fields
    )
    spec = inherited(spec, parent, "", "target", "features", "types", "task", "positive_class", "exposure")
    spec = spec.changed(hyperparameters=_same_link(spec.hyperparameters, parent.hyperparameters))
    if parent.positive_class is not None:
        spec = spec.filled(threshold=parent.threshold)
    split = spec.split if spec.split.given else _same_split(parent.split, dataset)
    return spec.changed(model=model, preprocessing=preprocessing, split=split).filled(seed=parent.seed)


def _same_link(options: Hyperparameters, parent: Hyperparameters) -> Hyperparameters:
    """A loss that says what the outputs mean carries over, unless another with the same link is named."""
    if "loss" not in options.given and (parent.variance_power or parent.loss == "quantile"):
        options = options.changed(loss=parent.loss)
    if options.loss == parent.loss:
        return options.filled(**{name: getattr(parent, name) for name in parent.given & {"tweedie_power", "quantile"}})
    if (options.variance_power is None) != (parent.variance_power is None):
        raise refusal("hyperparameters.loss", f"the continued model learnt {parent.loss}, which has another link.")
    return options


def _same_split(split: Split, dataset: Dataset) -> Split:
    """So that the rows that were held out stay so, as far as this dataset allows."""
    names = {None, *(column.name for column in dataset.columns)}
    if not (split.test or split.column) or not names >= {split.column, split.key, split.order_by}:
        return Split()
    return split.without("folds") if split.validation and split.test else split.without("folds", "validation")


def about_seen_rows(spec: JobSpec, parent: JobSpec) -> list[Notice]:
    def test_rows(job: JobSpec) -> tuple[object, ...]:
        split = job.split
        return (
            split.test,
            split.column,
            split.key,
            split.order_by,
            split.group_copies,
            split.column or split.key or split.order_by or job.seed,
        )

    is_tested = spec.split.test or spec.split.column
    if spec.dataset == parent.dataset:
        may_have_seen = parent.refit or test_rows(spec) != test_rows(parent)
    else:  # The same keys test on every dataset. Whether the latest rows are new, only a worker can tell.
        may_have_seen = parent.refit and parent.split.key is not None
    return [SEEN_ROWS] if is_tested and may_have_seen else []
