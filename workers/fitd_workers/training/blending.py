"""`model.blend`: mix trained networks with a ridge fit, in the proportion that the validation rows prefer."""

from dataclasses import replace

import numpy as np

from fitd.encoding.features import Number, width
from fitd.families.blend import Blend, best_blend, blended
from fitd.families.dense.network import Layer, Network
from fitd.specs.job import JobSpec
from fitd_workers.trainers.exact.fit import fit_exact
from fitd_workers.training.monitor import Monitor
from fitd_workers.training.problem import Encoded

_MOST_OUTPUTS = 32  # Each widens every layer by two units; beyond this the networks are only calibrated.
_MOST_CELLS = 2**23
_LEAST_GAIN = 1e-4  # The last digits of a wide fit take most of its steps, and a blend has no use for them.
_NEWTON_WORK, _LEAST_ROWS = 2e9, 3_000  # rows × coefficients², for one step


def blend_with_linear(
    networks: list[Network], encoded: Encoded, spec: JobSpec, monitor: Monitor, known: Blend | None
) -> tuple[list[Network], Blend]:
    """A refit has no validation rows, and passes the blend that is `known` from the scored fit."""
    outputs = len(encoded.target.outputs())
    linear = _ridge(encoded, spec, monitor) if outputs <= _MOST_OUTPUTS else None
    if known is None:
        most = _MOST_CELLS // max(encoded.encoder.width, outputs * len(networks))
        rows = encoded.parts["validation"].sample(most, spec.seed).whole(monitor)
        known = best_blend(networks, linear, encoded.target.head, spec.hyperparameters.loss, rows)
    return [blended(network, linear, known) for network in networks], known


def _ridge(encoded: Encoded, spec: JobSpec, monitor: Monitor) -> Layer:
    """On every input but the bins."""
    encoder, head, outputs = encoded.encoder, encoded.target.head, len(encoded.target.outputs())
    is_bin = [
        isinstance(one, Number) and 0 < index <= one.bins for one in encoder.encodings for index in range(width(one))
    ]
    used = np.flatnonzero(np.logical_not(is_bin))
    coefficients = (1 + len(used)) * (max(1, outputs - 1) if head == "softmax" else 1)
    most = min(max(_LEAST_ROWS, int(_NEWTON_WORK / coefficients**2)), _MOST_CELLS // len(used))
    blocks = [
        replace(block, x=block.x[:, used])
        for block in encoded.parts["train"].sample(most, spec.seed, np.float64).blocks(monitor)
    ]
    rows = sum(map(len, blocks))
    # Least squares is shrunk noticeably only where there are few rows an input; classes get scikit-learn's C = 1.
    l2 = (200 * (len(used) / rows) ** 2 if head == "values" else 1) / rows
    inputs = encoder.inputs()
    ridge = spec.without("max_seconds").changed(hyperparameters=spec.hyperparameters.changed(l1=0.0, l2=l2))
    (layer,) = fit_exact(
        ridge, head, lambda: iter(blocks), [inputs[index] for index in used], outputs, monitor, least_gain=_LEAST_GAIN
    ).network
    weight = np.zeros((outputs, encoder.width))
    weight[:, used] = layer.weight
    return Layer(weight, layer.bias, "identity")
