"""The wording of the exact solvers' warnings."""

from collections.abc import Sequence

import numpy as np

from fitd.columns import Array
from fitd.encoding.base import Input
from fitd.errors import listed
from fitd.specs.base import Notice
from fitd.specs.warnings import warning
from fitd_workers.trainers.exact.design import Design

_MAX_NAMES = 12
_MIN_CULPRIT_SHARE = 0.2  # of the largest effect
_NEARLY_COLLINEAR = 1e6  # in Design.inflation

UNFINISHED = warning(
    "not_converged",
    "The solver stopped short of the best coefficients, so there are no p-values; a larger hyperparameters.l2 "
    "makes the fit easier.",
)


def collinearity(design: Design, aliased: Array, inputs: Sequence[Input]) -> list[Notice]:
    dropped, partners = _chosen(~design.kept, inputs), _chosen(aliased & design.kept, inputs)
    warnings = []
    if dropped and design.rank >= design.rows:
        message = (
            f"{design.rows:,} rows cannot settle {len(inputs):,} inputs, so the fit leaves out {_names(dropped)} and "
            "has no p-values; set hyperparameters.l2 or l1 to use them all."
        )
        return [warning("collinear", message, dropped[0].feature)]
    if dropped:
        cause = (
            f"constant or collinear with {_names(partners)}, whose coefficients carry the joint effect and have no "
            "p-values; exclude the columns that repeat others"
            if partners
            else "constant in the training rows"
        )
        message = f"The fit leaves out {_names(dropped)} as {cause}."
        warnings.append(warning("collinear", message, dropped[0].feature))
    centred = np.linalg.norm(design.root[int(design.kept[0]) :], axis=0)
    if close := _chosen(np.linalg.norm(design.basis, axis=1) * centred > _NEARLY_COLLINEAR, inputs):
        message = (
            f"{_names(close)} are nearly collinear, so their coefficients are large and cancel; if one is a rounded "
            "copy or sum of others, exclude it."
        )
        warnings.append(warning("nearly_collinear", message, close[-1].feature))
    return warnings


def separation(inputs: Sequence[Input], involved: Array, effects: Array, *, complete: bool) -> Notice:
    """`involved` and `effects` are by input. Where all coefficients are unbounded, only the strongest are named."""
    all_unbounded = complete or involved[effects > 0].all()
    effects = np.where(involved, effects, -1.0)
    least = _MIN_CULPRIT_SHARE * effects.max(initial=0) if all_unbounded else 0.0
    culprits = [inputs[at] for at in np.argsort(-effects, kind="stable") if effects[at] >= least]
    if not culprits:
        return warning(
            "separation", "A class has no training rows, so its coefficients are arbitrary and have no p-values."
        )
    message = (
        f"The classes are perfectly separated by {_names(culprits)}, so the coefficients have no best finite value and "
        "no p-values; check that no column gives the target away, or set hyperparameters.l2."
        if complete
        else f"For some rows a class is perfectly separated by {_names(culprits)}, so those coefficients have no best "
        "finite value and no p-values; merge rare categories, or set hyperparameters.l2."
    )
    return warning("separation", message, culprits[0].feature)


def always_zero(inputs: Sequence[Input], unbounded: Array) -> Notice:
    culprits = _chosen(unbounded, inputs)
    message = (
        f"The target is 0 in all the rows that {_names(culprits) or 'the intercept'} set apart, so those coefficients "
        "have no best finite value and no p-values; merge rare categories, or set hyperparameters.l2."
    )
    return warning("separation", message, culprits[0].feature if culprits else None)


def too_wide(coefficients: int, rows: int) -> Notice:
    message = (
        f"A fit of {coefficients:,} coefficients to {rows:,} rows is too large for standard errors, p-values and the "
        "search for collinear columns, so these are left out."
    )
    return warning("no_inference", message)


def _chosen(mask: Array, inputs: Sequence[Input]) -> list[Input]:
    return [inputs[at] for at in np.flatnonzero(mask[1:]).tolist()]


def _names(inputs: Sequence[Input]) -> str:
    if len(inputs) <= _MAX_NAMES:
        return listed((one.name for one in inputs), _MAX_NAMES)
    features = dict.fromkeys(one.feature for one in inputs)
    names = listed(features, _MAX_NAMES)
    return names if len(features) == len(inputs) else f"{len(inputs):,} inputs from {names}"
