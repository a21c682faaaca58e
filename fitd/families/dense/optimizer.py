"""The options of gradient training."""

import math

from fitd.families.sizes import batch_rows, held_out_by_column, parameter_count, training_rows
from fitd.specs.dataset import Dataset
from fitd.specs.history import MAX_TRACE_NUMBERS
from fitd.specs.hyperparameters import MAX_EPOCHS, EarlyStopping, Hyperparameters
from fitd.specs.job import JobSpec
from fitd.specs.refusals import Inapplicable, refusal, refuse_given

LOSS_OPTIONS = ("loss", "tweedie_power", "quantile")
GRADIENT_OPTIONS = Hyperparameters.model_fields.keys() - {"solver", *LOSS_OPTIONS, "l1", "l2", "class_weight"}
_DEFAULT_STEPS = 5_000  # On few rows, 100 epochs are too few updates for Adam's default rate.
_LEAST_VALIDATION_ROWS = 20  # Fewer are too noisy to stop on unasked.


def resolve_optimizer(spec: JobSpec, dataset: Dataset, widths: list[int]) -> JobSpec:
    options = _with_epochs(_with_optimizer(spec.hyperparameters), spec, dataset)
    if options.batch_size != "full":
        options = options.filled("shuffle")
    elif options.shuffle:
        refuse_given(options, "hyperparameters.", ["shuffle"], "a full batch holds every row, so order has no effect.")
    schedule = options.schedule
    if schedule.type == "cosine":
        schedule = schedule.filled(T_max=options.epochs)
    options = options.changed(schedule=schedule.filled(*type(schedule).model_fields))
    if options.early_stopping is not None:
        options = options.changed(early_stopping=options.early_stopping.filled("patience", "min_delta"))
    if spec.engine == "kernel" and (spec.device == "cuda" or options.precision == "bfloat16"):
        raise refusal("engine", 'the kernel runs in float32 on the CPU; cuda and bfloat16 need "torch".')
    model = spec.model.filled("ensemble", *(["output_activation"] if spec.task == "regression" else []))
    spec = spec.changed(model=model, hyperparameters=options.filled("batch_size", "precision")).filled("engine")
    _check_trace(spec, dataset, widths)
    return spec


def _with_optimizer(options: Hyperparameters) -> Hyperparameters:
    optimizer = options.optimizer
    if optimizer == "sgd":
        if options.nesterov and not options.momentum:
            raise refusal("hyperparameters.nesterov", "it needs a momentum above 0.", Inapplicable)
        options = options.filled("momentum", "nesterov")
    else:
        refuse_given(options, "hyperparameters.", ["momentum", "nesterov"], f"it applies to sgd, not to {optimizer}.")
    return options.filled(
        "optimizer",
        learning_rate=0.001 if optimizer in ("adam", "adamw") else 0.01,
        weight_decay=0.01 if optimizer == "adamw" else 0.0,
    )


def _with_epochs(options: Hyperparameters, spec: JobSpec, dataset: Dataset) -> Hyperparameters:
    if "epochs" in options.given:
        return options
    steps_per_epoch = training_rows(spec, dataset) // batch_rows(spec, dataset)
    if options.max_steps is not None:
        return options.changed(epochs=min(MAX_EPOCHS, math.ceil(options.max_steps / steps_per_epoch)))
    if options.tolerance is not None:
        return options.changed(epochs=10_000)
    validation_rows = spec.split.validation * dataset.rows + held_out_by_column(spec.split, dataset)["validation"]
    if "early_stopping" not in options.model_fields_set and validation_rows >= _LEAST_VALIDATION_ROWS:
        options = options.changed(early_stopping=EarlyStopping())
    return options.changed(epochs=min(max(100, _DEFAULT_STEPS // steps_per_epoch), 1_000))


def _check_trace(spec: JobSpec, dataset: Dataset, widths: list[int]) -> None:
    steps, path = spec.hyperparameters.trace_steps, "hyperparameters.trace_steps"
    if not steps:
        return
    if spec.model.ensemble > 1:
        raise refusal(path, "a trace follows one network, and model.ensemble is above 1.")
    per_step = 2 * parameter_count(widths) + batch_rows(spec, dataset) * (widths[-1] + 1)
    if steps * per_step > MAX_TRACE_NUMBERS:
        raise refusal(
            path,
            f"a trace holds at most {MAX_TRACE_NUMBERS:,} numbers, "
            f"which is {MAX_TRACE_NUMBERS // per_step:,} steps of this network.",
        )
