"""One fit: from encoded rows to a model."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from fitd.columns import missing_rows
from fitd.encoding.target import Classes
from fitd.errors import JobFailure, listed
from fitd.families.blend import Blend
from fitd.families.dense.network import Network
from fitd.metrics.scores import best_f1_threshold
from fitd.model.description import Description
from fitd.model.trained import TrainedModel
from fitd.specs.base import Notice
from fitd.specs.history import TraceStep
from fitd.specs.job import Engine, JobSpec, StoppedBy
from fitd.specs.model import Coefficients
from fitd.specs.network import GivenInit
from fitd.specs.warnings import warning
from fitd_workers.trainers.exact.fit import fit_exact
from fitd_workers.trainers.exact.inference import Uncertainty
from fitd_workers.trainers.gradient.loop import train, uses_kernel
from fitd_workers.trainers.gradient.stopping import Diverged
from fitd_workers.training.blending import blend_with_linear
from fitd_workers.training.coefficients import coefficient_table
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.problem import Encoded, Problem


@dataclass(frozen=True)
class Fit:
    model: TrainedModel
    engine: Engine
    stopped_by: StoppedBy
    seconds: float
    epochs: int = 1  # those behind the weights
    warnings: list[Notice] = field(default_factory=list)
    inference: Uncertainty | None = None
    blend: Blend | None = None


def fit_by_descent(
    problem: Problem,
    encoded: Encoded,
    spec: JobSpec,
    monitor: Monitor,
    device: str,
    resume: bytes | None,
    trace: list[TraceStep] | None,
    blend: Blend | None,
) -> Fit:
    if isinstance(spec.model.init, GivenInit) and len(spec.model.init.layers[0].weight[0]) != encoded.encoder.width:
        inputs = listed((one.name for one in encoded.encoder.inputs()), 20)
        raise JobFailure(
            f"model.init.layers.0.weight must have a column for each of the {encoded.encoder.width} inputs: {inputs}.",
            code="invalid_spec",
        )
    examples, validation = encoded.taught["train"], encoded.taught.get("validation")
    try:
        descent = train(
            spec,
            encoded.target.head,
            len(encoded.target.outputs()),
            (uses_kernel(spec, device) and examples.as_bytes(monitor)) or examples.whole(monitor),
            None if validation is None else validation.whole(monitor),
            monitor,
            device=device,
            start=None if problem.parent is None else problem.parent.networks,
            resume=resume,
        )
    except Diverged as failure:
        if trace is not None:
            trace += failure.trace
        raise
    if trace is not None:
        trace += descent.trace
    networks, started = descent.networks, time.perf_counter()
    if encoded.gates is not None:
        networks = [encoded.gates.folded_into(network) for network in networks]
    if spec.model.blend:
        networks, blend = blend_with_linear(networks, encoded, spec, monitor, blend)
    seconds = descent.seconds + time.perf_counter() - started
    model = _model(problem, encoded, networks, monitor)
    return Fit(model, descent.engine, descent.stopped_by, seconds, descent.best_epoch, blend=blend)


def fit_exactly(problem: Problem, encoded: Encoded, spec: JobSpec, monitor: Monitor) -> Fit:
    examples, target = encoded.parts["train"], encoded.target
    examples.hold_if_small(monitor)
    started = time.perf_counter()
    exact = fit_exact(
        spec,
        target.head,
        lambda: examples.blocks(monitor),
        encoded.encoder.inputs(),
        len(target.outputs()),
        monitor,
        reference=target.reference if isinstance(target, Classes) else 0,
    )
    seconds, warnings = time.perf_counter() - started, list(exact.warnings)
    if exact.dominant_rows:
        rows = listed((examples.labelled.positions[exact.dominant_rows] + 1).tolist())
        message = f"The fit hangs on very few rows, which may hold a typo; counted from 1 below the header: {rows}."
        warnings.append(warning("dominant_row", message))
    model = _model(problem, encoded, [exact.network], monitor)
    return Fit(model, "exact", exact.stopped_by, seconds, warnings=warnings, inference=exact.inference)


def _model(problem: Problem, encoded: Encoded, networks: list[Network], monitor: Monitor) -> TrainedModel:
    spec, target = problem.spec, encoded.target
    if spec.model.blend:  # A job that continues this model must find the widths that it really has.
        widened = zip(spec.model.layers, networks[0], strict=False)
        spec = spec.changed(model=spec.model.changed(layers=[one.changed(units=len(has.bias)) for one, has in widened]))
    if isinstance(spec.model.init, GivenInit):  # They can be megabytes, which each load of the model would parse.
        spec = spec.changed(model=spec.model.without("init"))
    description = Description(
        spec=spec.without("alias", "promote_if", "tags").document(),
        features=list(problem.source.schemas),
        encodings=encoded.encoder.encodings,
        clip=encoded.encoder.clip,
        targets=problem.targets,
        target=target,
        activations=[layer.activation for layer in networks[0]],
    )
    model = TrainedModel(description, networks, np.empty((0, len(networks[0][-1].bias))))
    validation = encoded.parts.get("validation")
    if spec.threshold == "best_f1" and validation is not None and isinstance(target, Classes):
        probabilities = target.decode(validation.answers(model, monitor))
        best = best_f1_threshold(validation.labelled.actual == target.positive, probabilities[:, target.positive])
        return described(model, target=target.model_copy(update={"threshold": best}))
    return model


def described(model: TrainedModel, **changes: object) -> TrainedModel:
    return replace(model, description=model.description.model_copy(update=changes))


def with_coefficients(fit: Fit, problem: Problem, encoded: Encoded) -> TrainedModel:
    spec, target, positions = problem.spec, encoded.target, encoded.parts["train"].labelled.positions
    if spec.model.type == "mlp" or spec.preprocessing.clip is not None:
        return fit.model
    categories = {one.name: one for one in encoded.encoder.encodings if one.kind == "category"}
    references = {name: one.levels[0] for name, one in categories.items() if one.reference}
    reference = 0
    if isinstance(target, Classes):
        reference = target.reference
        references[target.name] = target.labels[reference]
    imputed = np.zeros(len(positions), bool)
    with_gaps = {column.name for column in problem.source.profile.columns if column.missing}
    if filled := with_gaps.intersection(encoded.encoder.spans).difference(categories):
        for schema, values in problem.source.features():
            if schema.name in filled:
                imputed |= missing_rows(values)[positions]
    table = coefficient_table(
        fit.model.networks,
        target.head,
        encoded.encoder.inputs(),
        target.outputs(),
        bias=spec.model.bias,
        reference=reference,
        inference=fit.inference,
    )
    coefficients = Coefficients(
        coefficients=table, rows_used=len(positions), rows_imputed=int(imputed.sum()), references=dict(references)
    )
    return replace(fit.model, coefficients_json=coefficients.model_dump_json().encode())
