"""`picture`: for a dataset of pictures alone. As with text, its encodings learn, and this only weighs their scores."""

from fitd.encoding.picture.encoding import MOST_LEARNED_ROWS, Picture
from fitd.errors import quoted
from fitd.families.base import Cost
from fitd.families.dense.family import default_loss
from fitd.families.sizes import base_bytes, columns_of, labelled_rows
from fitd.families.text import TextScores, unused_options
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import ModelSpec
from fitd.specs.refusals import Inapplicable, refusal

_BYTES_A_PICTURE, _ENCODER_BYTES = 120_000, 400 * 2**20  # its features, with the copies that two fits at once make
_CPU_SECONDS, _GPU_START_SECONDS = 0.03, 10.0  # Guesses, which only decide where a job goes. The first is a picture's.


class PictureScores(TextScores):
    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        for column in columns_of(dataset, spec.features):
            if not Picture.takes(column, spec):
                reason = f'"picture" takes pictures alone, and no raw pixels, unlike {quoted(column.name)}'
                raise refusal("model.type", f'{reason}; use "auto".')
        for path in unused_options(spec):
            raise refusal(path, 'model.type "picture" chooses its head by itself.', Inapplicable)
        return spec.changed(hyperparameters=spec.hyperparameters.filled(loss=default_loss(spec))), []

    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        raise refusal("model.init", "a head on a frozen network has no weights to go on from; train a new one.")

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        rows, targets = labelled_rows(spec, dataset), columns_of(dataset, spec.targets)
        outputs = len(targets) if spec.task == "regression" else targets[0].distinct or 2
        memory = base_bytes(rows, outputs) + _ENCODER_BYTES + min(rows, MOST_LEARNED_ROWS) * _BYTES_A_PICTURE
        return Cost(memory, max(0.0, rows * _CPU_SECONDS - _GPU_START_SECONDS) if spec.device == "auto" else 0.0)
