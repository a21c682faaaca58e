"""The losses of a regression that have options or limits of their own, and the exposure that a log link allows."""

from fitd.errors import quoted
from fitd.families.sizes import columns_of
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.refusals import check_magnitude, column_named, refusal, refuse_given


def resolve_loss(spec: JobSpec, dataset: Dataset) -> JobSpec:
    options = spec.hyperparameters
    if spec.exposure is not None:
        _check_exposure(spec, spec.exposure, dataset)
        options = options.filled(loss="poisson")
        if options.variance_power is None:
            raise refusal(
                "exposure", f"it needs a log link: poisson, gamma or tweedie as the loss, not {options.loss}."
            )
    for loss, option in (("tweedie", "tweedie_power"), ("quantile", "quantile")):
        if options.loss == loss:
            options = options.filled(option)
        else:
            refuse_given(options, "hyperparameters.", [option], f'it applies where the loss is "{loss}".')
    spec = spec.changed(hyperparameters=options)
    if options.variance_power is not None:
        _check_log_link(spec, dataset)
    return spec


def _check_exposure(spec: JobSpec, name: str, dataset: Dataset) -> None:
    column = column_named(dataset, "exposure", name)
    if name in spec.targets:
        raise refusal("exposure", f"{quoted(name)} is the target.")
    if column.type != "number" or float(column.min or 0) < 0 or not column.max:
        raise refusal("exposure", f"{quoted(name)} must hold numbers from 0 up, not all 0.")
    check_magnitude(column, "exposure")


def _check_log_link(spec: JobSpec, dataset: Dataset) -> None:
    loss = spec.hyperparameters.loss
    if spec.preprocessing.target_transform != "none":
        raise refusal("preprocessing.target_transform", f"{loss} already models the logarithm of the mean.")
    if spec.model.output_activation != "identity":
        raise refusal("model.output_activation", f"{loss} already makes the output positive, with its log link.")
    for column in columns_of(dataset, spec.targets):
        name, least = quoted(column.name), float(column.min or 0)
        if least < 0:
            raise refusal("hyperparameters.loss", f"{loss} needs values from 0 up, and {name} goes down to {least:g}.")
        if loss == "gamma" and not least:
            raise refusal("hyperparameters.loss", f"gamma needs values above 0, and {name} has zeros; use tweedie.")
        if not column.mean:
            raise refusal("hyperparameters.loss", f"{loss} needs some values above 0, and {name} has none.")
