"""`cnn`: what it accepts in a spec, and the recipe that fills in the rest."""

import math

from fitd.errors import listed, quoted
from fitd.families.base import Cost, Family
from fitd.families.conv.architecture import MAX_NUMBERS, Architecture
from fitd.families.dense.family import default_loss
from fitd.families.dense.optimizer import resolve_optimizer
from fitd.families.sizes import base_bytes, batch_rows, columns_of, features_of, labelled_rows, training_rows
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.hyperparameters import OneCycle
from fitd.specs.job import JobSpec
from fitd.specs.network import Convolution, ModelSpec
from fitd.specs.refusals import Inapplicable, inherited, refusal

LEAST_BATCH = 8  # A batch norm of fewer rows does not stand for the one that predictions use.
MOST_THREADS = 8
_SHARD_ROWS, _SHARD_NUMBERS = 64, 2**24

_CHANNELS = (32, 64, 64, 64)
_POOLS = (1, 3, 0)  # the layers that pool, in the order in which a growing picture needs them
_LAST_SIDE, _STEM_CHANNELS = 4, 16
_EPOCHS_AT_60_000_ROWS, _LEAST_EPOCHS, _MOST_EPOCHS = 5, 2, 40
_ADAM_RATE, _ADAMW_DECAY = 0.005, 0.1

_COPIES_OF_PARAMETERS = 12
_BYTES_AN_ACTIVATION = 24  # with what is derived from it, and their gradients
# Guesses, which only decide where a job goes.
_CPU_FLOPS, _GPU_FLOPS, _GPU_LAYER_SECONDS, _GPU_START_SECONDS = 400e9, 5e12, 500e-6, 2.0


class Conv(Family):
    trainer = "fitd_workers.trainers.conv:fit"
    options = ("convolutions", "shift", "flip")

    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        _check_picture(spec, dataset)
        _refuse_dense_options(spec)
        model, options = spec.model.filled("bias", "shift", "flip"), spec.hyperparameters
        side = max(architecture_of(spec, dataset).maps[0][:2])
        layers = model.convolutions if "convolutions" in model.given else _default_layers(side)
        spec = spec.changed(model=model.changed(convolutions=[layer.filled("pool") for layer in layers]))
        if (most := max(architecture_of(spec, dataset).activations)) > MAX_NUMBERS:
            reason = f"a layer would hold {most:,} numbers for one picture, and the limit is {MAX_NUMBERS:,}"
            raise refusal("model.convolutions", f"{reason}; use fewer channels, more pools or smaller pictures.")
        if model.shift != "auto" and model.shift >= side:
            raise refusal("model.shift", f"it must be less than the picture's longer side, {side}.")
        loss = "cross_entropy" if options.loss == "nll" else options.loss if "loss" in options.given else None
        options = options.filled("l1", "l2", "solver").changed(loss=loss or default_loss(spec))
        return spec.changed(hyperparameters=options), []

    def resolve_training(self, spec: JobSpec, dataset: Dataset) -> JobSpec:
        options, rows = spec.hyperparameters, training_rows(spec, dataset)
        options = options.filled(
            optimizer="adamw",
            batch_size=2 ** round(math.log2(min(max(math.sqrt(rows) / 2, 32), 128))),
            schedule=OneCycle(type="one_cycle", pct_start=0.2, anneal_strategy="linear"),
            precision="auto",
        )
        if options.optimizer in ("adam", "adamw"):
            options = options.filled(learning_rate=_ADAM_RATE)
        if options.optimizer == "adamw":
            options = options.filled(weight_decay=_ADAMW_DECAY)
        if options.max_steps is None:
            epochs = round(_EPOCHS_AT_60_000_ROWS * math.sqrt(60_000 / rows))
            options = options.filled(epochs=min(max(epochs, _LEAST_EPOCHS), _MOST_EPOCHS))
        return resolve_optimizer(spec.changed(hyperparameters=options), dataset, [])

    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        if "convolutions" in model.given:
            model = model.changed(convolutions=[layer.filled("pool") for layer in model.convolutions])
        model = inherited(model, parent, "model.", "type", "convolutions", "ensemble")
        return model.filled(shift=parent.shift, flip=parent.flip)

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        architecture, options, members = architecture_of(spec, dataset), spec.hyperparameters, spec.model.ensemble
        rows, batch = labelled_rows(spec, dataset), batch_rows(spec, dataset)
        in_flight = min(members * batch, MOST_THREADS * shard_rows(architecture, batch))
        memory = (
            base_bytes(rows, architecture.outputs)
            + 4 * (rows * math.prod(architecture.shape) + _COPIES_OF_PARAMETERS * members * architecture.size)
            + _BYTES_AN_ACTIVATION * in_flight * sum(architecture.activations)
        )
        if spec.device != "auto":
            return Cost(memory)
        steps = min(options.epochs * -(-training_rows(spec, dataset) // batch), options.max_steps or math.inf)
        flop = 6 * batch * architecture.multiplications
        gain = flop / _CPU_FLOPS - flop / _GPU_FLOPS - _GPU_LAYER_SECONDS * (1 + len(architecture.layers))
        return Cost(memory, max(0.0, min(members * steps * gain - _GPU_START_SECONDS, spec.max_seconds or math.inf)))


def architecture_of(spec: JobSpec, dataset: Dataset) -> Architecture:
    (picture,) = features_of(spec, dataset)
    outputs = len(spec.targets) if spec.task == "regression" else columns_of(dataset, spec.targets)[0].distinct
    return Architecture(picture.shape or [], spec.model.convolutions, outputs or 0)


def shard_rows(architecture: Architecture, batch: int) -> int:
    """The most rows that one of a CPU's threads takes at once. A batch has two shards or more, unless it is tiny."""
    return max(LEAST_BATCH, min(-(-batch // 2), _SHARD_ROWS, _SHARD_NUMBERS // sum(architecture.activations)))


def _default_layers(side: int) -> list[Convolution]:
    """The pools leave a map of at most 4 by 4. Narrow first layers bring a large picture down to 32 by 32."""
    pools = max(0, math.ceil(math.log2(side / _LAST_SIDE)))
    stem = [Convolution(channels=_STEM_CHANNELS, pool=True)] * max(0, pools - len(_POOLS))
    return stem + [Convolution(channels=count, pool=at in _POOLS[:pools]) for at, count in enumerate(_CHANNELS)]


def _check_picture(spec: JobSpec, dataset: Dataset) -> None:
    features = features_of(spec, dataset)
    pictures = [column.name for column in features if len(column.shape or ()) in (2, 3)]
    if not pictures:
        reason = "a cnn needs a column of pictures, or of arrays with a height, a width and any channels"
        raise refusal("model.type", f"{reason}, and {listed(spec.features or [])} holds none; use auto or mlp.")
    if len(features) > 1:
        raise refusal("features", f"a cnn learns from one column of pictures alone; name only {quoted(pictures[0])}.")


def _refuse_dense_options(spec: JobSpec) -> None:
    model, options = spec.model, spec.hyperparameters
    if options.batch_size != "full" and options.batch_size < LEAST_BATCH:
        raise refusal("hyperparameters.batch_size", f"a cnn's batch norms need at least {LEAST_BATCH} rows.")
    if spec.preprocessing.pictures == "pretrained":
        raise refusal("preprocessing.pictures", "a cnn learns from the pixels themselves.", Inapplicable)
    if "layers" in model.given:
        raise refusal("model.layers", "these are an mlp's; a cnn has model.convolutions.", Inapplicable)
    asked = {
        "model.init": model.init is not None and spec.parent is None,
        "model.output_activation": model.output_activation != "identity",
        "model.bias": not model.bias,
        "model.blend": model.blend,
        "preprocessing.guided": spec.preprocessing.guided,
        "hyperparameters.solver": options.solver == "exact",
        "hyperparameters.trace_steps": options.trace_steps > 0,
        "engine": spec.engine == "kernel",
    }
    for path, is_asked in asked.items():
        if is_asked:
            raise refusal(path, "this value applies to an mlp or a regression, and not to a cnn.", Inapplicable)
