"""`text`: for a table of text alone. Its encodings have done the learning, so this only weighs their scores."""

from fitd.encoding.text.encoding import Text
from fitd.errors import quoted
from fitd.families.base import Cost, Family
from fitd.families.dense.family import default_loss
from fitd.families.sizes import base_bytes, columns_of, labelled_rows
from fitd.metrics.loss import Head
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import ModelSpec
from fitd.specs.refusals import Inapplicable, refusal

_BYTES_A_TEXT, _MOST_TEXT_BYTES = 20_000, 3 * 2**30  # while it learns; a profile does not tell the texts' length


class TextScores(Family):
    trainer = "fitd_workers.trainers.text:fit"

    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        for column in columns_of(dataset, spec.features):
            if not Text.takes(column, spec):
                message = f'"text" takes free text alone, and {quoted(column.name)} is not read as that; use "auto".'
                raise refusal("model.type", message)
        for path in unused_options(spec):
            raise refusal(path, 'model.type "text" only weighs the scores of its columns.', Inapplicable)
        return spec.changed(hyperparameters=spec.hyperparameters.filled(loss=default_loss(spec))), []

    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        raise refusal("model.init", "a model of text alone has no weights to go on from; train a new one.")

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        rows, targets = labelled_rows(spec, dataset), columns_of(dataset, spec.targets)
        outputs = len(targets) if spec.task == "regression" else targets[0].distinct or 2
        return Cost(base_bytes(rows, outputs) + min(rows * _BYTES_A_TEXT, _MOST_TEXT_BYTES))

    def head(self, spec: JobSpec) -> Head:
        return super().head(spec) if spec.positive_class is None else "sigmoid"

    def refits(self, spec: JobSpec) -> bool:
        return True


def is_text_alone(spec: JobSpec, dataset: Dataset) -> bool:
    """Whether this family can do all that the spec asks."""
    return all(Text.takes(one, spec) for one in columns_of(dataset, spec.features)) and not unused_options(spec)


def unused_options(spec: JobSpec) -> list[str]:
    """Those of a spec that this family would ignore."""
    options = spec.hyperparameters
    unused = options.given - {"class_weight"} - ({"loss"} if options.loss == default_loss(spec) else set())
    return [
        *(f"model.{name}" for name in sorted(spec.model.given - {"type"})),
        *(f"hyperparameters.{name}" for name in sorted(unused)),
        *["preprocessing.guided"] * spec.preprocessing.guided,
        *["engine"] * (spec.engine != "auto"),
        *["exposure"] * (spec.exposure is not None),
    ]
