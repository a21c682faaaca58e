"""The QR factorisation of the inputs, and which coefficients the data identify."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fitd.columns import Array
from fitd.encoding.base import Input, Rows
from fitd_workers.trainers.exact.passes import Passes, affine_gradient, gram, root_weighted, weights

# Cholesky's factor of the Gram matrix is QR's triangle, at a third of the cost. It loses inflation² roundings.
_MAX_INFLATION_FOR_CHOLESKY = 300.0
_QR_ERROR = 1e-12  # of a column's length
_VALUE_ERROR = 1e-14  # of a value's size before it was centred; spreadsheets keep 15 digits
_MIN_SHARE = 1e-7  # of a collinear column, for another to count as a part of it


@dataclass(frozen=True, slots=True)
class Design:
    """With X the root-weighted `[1, inputs]`: X = Q @ root, and Q = X @ basis has orthonormal columns."""

    rows: int
    root: Array  # [rank, 1 + inputs]
    basis: Array  # [1 + inputs, rank]; zero in the rows of columns that are not kept
    targets: Array  # [rank, targets]: Q.T @ y
    kept: Array  # bool [1 + inputs]; not the intercept of a model without one
    lengths: Array  # [1 + inputs]: the norms of X's columns

    @property
    def rank(self) -> int:
        return len(self.root)

    @property
    def inflation(self) -> Array:
        """For each column, its length over its distance from the other kept ones."""
        inflation: Array = np.linalg.norm(self.basis, axis=1) * self.lengths
        return inflation


def factorise(passes: Passes, inputs: Sequence[Input], *, bias: bool, targets: int) -> Design:
    """`targets` is 0 for classes, whose `y` has no part in it."""

    def products(chunk: Rows) -> tuple[int, Array, Array]:
        y = chunk.y * weights(chunk)[:, None] if targets else np.empty((len(chunk), 0))
        return len(chunk), gram(chunk.x, chunk.weight), affine_gradient(chunk.x, y)

    rows, squares, moments = passes.total(products, len(inputs) + 1)
    lengths = np.sqrt(squares.diagonal())
    if not np.isfinite(lengths).all():
        raise FloatingPointError("the inputs' squares are not finite")
    lengths[0] *= bias
    kept = lengths > 0
    if 0 < kept.sum() <= rows:
        triangle, failed = lapack.dpotrf(squares[kept][:, kept])
        if not failed:
            root = np.zeros((len(triangle), len(kept)))
            root[:, kept] = triangle
            basis = _basis(root, kept)
            design = Design(rows, root, basis, basis.T @ moments, kept, lengths)
            if design.inflation.max() < _MAX_INFLATION_FOR_CHOLESKY:
                return design
    del squares
    offsets = np.array([0.0, *(abs(one.centre / one.scale) for one in inputs)])
    errors = _QR_ERROR * lengths + _VALUE_ERROR * offsets * np.sqrt(rows)
    triangle = _householder(passes, bias, targets)
    kept = _drop_collinear(triangle, lengths, errors, passes)
    root, projected = np.hsplit(triangle[: kept.sum()], [len(kept)])
    return Design(rows, root, _basis(root, kept), projected, kept, lengths)


def _basis(root: Array, kept: Array) -> Array:
    basis = np.zeros(root.shape[::-1])
    if len(root):
        basis[kept] = lapack.dtrtri(root[:, kept])[0]
    return basis


def _householder(passes: Passes, bias: bool, targets: int) -> Array:
    """The R of `[1, inputs, targets]`, from that of each chunk."""
    width = 1 + passes.inputs + targets

    def reduced(chunk: Rows) -> Array:
        whole = np.column_stack([np.full(len(chunk), float(bias)), chunk.x, *([chunk.y] if targets else [])])
        whole = root_weighted(whole, chunk)
        return np.asarray(np.linalg.qr(whole, mode="r")) if len(whole) >= 4 * width else whole

    triangle = np.zeros((width, width), order="F")
    for part in passes.map(reduced, width):
        triangle = lapack.dtpqrt(0, min(32, width), triangle, part, overwrite_a=True)[0]
    return np.ascontiguousarray(triangle)


def _drop_collinear(triangle: Array, lengths: Array, errors: Array, passes: Passes) -> Array:
    """Find the columns that are combinations of earlier ones, to within rounding, and close the gaps, in place.

    Judging by the errors, not by a column's length, tells an exact sum from a polynomial of degree ten.
    """
    kept = np.zeros(len(lengths), dtype=bool)
    packed = np.eye(len(lengths), order="F")  # the kept columns, side by side
    rank = 0
    for column in range(len(lengths)):
        passes.monitor.poll()
        below = triangle[rank : column + 1, column:]
        remainder = float(np.linalg.norm(below[:, 0]))
        noise = errors[column]
        if rank and noise < remainder < 1e-3 * lengths[column]:
            combination = solve_triangular(packed[:rank, :rank], triangle[:rank, column], check_finite=False)
            noise += np.abs(combination) @ errors[kept]
        if remainder <= noise:
            below[:, 0] = 0
            continue
        if len(below) > 1:
            reflector = below[:, 0].copy()
            reflector[0] += np.copysign(remainder, reflector[0])
            reflector /= np.linalg.norm(reflector)
            below -= np.outer(2 * reflector, reflector @ below)
            below[1:, 0] = 0
        kept[column] = True
        rank += 1
        packed[:rank, rank - 1] = triangle[:rank, column]
    return kept


@dataclass(frozen=True, slots=True)
class Uncertainty:
    # [outputs, 1 + inputs]: for the inputs in their own units and the outputs as the network has them.
    # NaN where the data do not identify the coefficient.
    std_errors: Array
    dropped: Array  # bool [1 + inputs]: columns left out of the fit
    degrees_of_freedom: int | None  # of the t distribution; None for the normal one


def in_own_units(values: Array, inputs: Sequence[Input]) -> Array:
    """Coefficients [1 + inputs, any] of the scaled inputs, as coefficients of the unscaled ones."""
    slopes = values[1:] / np.array([one.scale for one in inputs]).reshape(-1, 1)
    return np.vstack([values[0] - np.array([one.centre for one in inputs]) @ slopes, slopes])


def aliased(design: Design, inputs: Sequence[Input]) -> Array:
    """Bool [1 + inputs]: the dropped columns, and those whose coefficients also carry a dropped one's effect."""
    found = ~design.kept
    dropped = np.flatnonzero(found[1:]) + 1
    if not len(dropped):
        return found
    combinations = design.basis @ design.root[:, dropped]
    combinations[np.abs(combinations) * design.lengths[:, None] <= _MIN_SHARE * design.lengths[dropped]] = 0
    # A constant column is made of the intercept alone, and takes nothing from the intercept's meaning.
    varying = combinations[1:].any(axis=0)
    combinations[dropped, np.arange(len(dropped))] = -1
    combinations = combinations[:, varying]
    found |= combinations.any(axis=1)
    if design.kept[0]:
        offsets = np.array([-1.0, *(one.centre / one.scale for one in inputs)])
        found[0] = np.any(np.abs(offsets @ combinations) > _MIN_SHARE * (1 + np.abs(offsets) @ np.abs(combinations)))
    return found
