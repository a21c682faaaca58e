"""Trained trees as plain arrays, and their ONNX graph."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.onnx_graph import ML, OnnxValue
from fitd.families.base import Outputs, Predictor
from fitd.specs.model import GeneratedInput, TrainedTree, TrainedTrees
from fitd.specs.network import MAX_LEAVES

TERMS = 4  # in a generated input's numerator, and in its divisor
_WORK_A_SPLIT = 8  # It takes a row about as long as this many multiplications in a matrix product.


@dataclass(frozen=True)
class Forest:
    """A tree with n splits has n + 1 leaves. The arrays hold one tree after another, each with its root first."""

    sizes: Array  # int32 [trees]: how many splits each has
    outputs: Array  # int32 [trees]: the output that each adds to
    inputs: Array  # int32 [splits]
    thresholds: Array  # float32 [splits]; a row goes left if its input is at most this
    children: Array  # int32 [splits, 2]: a later split of the same tree, or -1 - its leaf
    values: Array  # float32 [leaves]

    @classmethod
    def joined(cls, forests: Sequence["Forest"]) -> "Forest":
        none, numbers = np.zeros(0, np.int32), np.zeros(0, np.float32)
        forests = [Forest(none, none, none, numbers, none.reshape(0, 2), numbers), *forests]
        return Forest(*(np.concatenate([getattr(one, field.name) for one in forests]) for field in fields(cls)))

    def first(self, trees: int) -> "Forest":
        splits = int(self.sizes[:trees].sum())
        by_split = self.inputs[:splits], self.thresholds[:splits], self.children[:splits]
        return Forest(self.sizes[:trees], self.outputs[:trees], *by_split, self.values[: splits + trees])

    def scaled(self, factor: float) -> "Forest":
        return replace(self, values=self.values * np.float32(factor))

    def nodes(self) -> tuple[Array, Array, Array, Array]:
        """Each node's tree, its number there and whether it is a split; and the splits' children by those numbers."""
        counts = 2 * self.sizes.astype(np.int64) + 1
        tree = np.repeat(np.arange(len(counts)), counts)
        number = np.arange(len(tree)) - (np.cumsum(counts) - counts)[tree]
        is_split = number < self.sizes[tree]
        children = np.where(self.children < 0, self.sizes[tree[is_split], None] + ~self.children, self.children)
        return tree, number, is_split, children

    def check(self, inputs: int, outputs: int) -> bool:
        trees, splits = len(self.sizes), int(self.sizes.sum())
        whole = self.sizes, self.outputs, self.inputs, self.children
        shapes = [one.shape for one in (*whole, self.thresholds, self.values)]
        if not (
            shapes == [(trees,), (trees,), (splits,), (splits, 2), (splits,), (splits + trees,)]
            and all(one.dtype == np.int32 for one in whole)
            and all(map(_is_finite_float32, (self.thresholds, self.values)))
            and _is_below(self.sizes, MAX_LEAVES)
            and _is_below(self.outputs, outputs)
            and _is_below(self.inputs, inputs)
        ):
            return False
        tree, number, is_split, children = self.nodes()
        own = number[is_split, None]
        descends = ((own < children) & (children <= 2 * self.sizes[tree[is_split], None])).all()
        reached = np.sort(np.flatnonzero(is_split)[:, None] - own + children, axis=None)
        return bool(descends) and np.array_equal(reached, np.flatnonzero(number))  # All but the roots, once each.

    def to_onnx(self, x: OnnxValue, outputs: int) -> OnnxValue:
        tree, number, is_split, children = self.nodes()

        def of_nodes(of_splits: Array) -> list[Any]:
            values = np.zeros(len(tree), of_splits.dtype)
            values[is_split] = of_splits
            return values.tolist()

        return x.apply(
            "TreeEnsembleRegressor",
            domain=ML,
            n_targets=outputs,
            nodes_treeids=tree.tolist(),
            nodes_nodeids=number.tolist(),
            nodes_modes=[b"BRANCH_LEQ" if splits else b"LEAF" for splits in is_split.tolist()],
            nodes_featureids=of_nodes(self.inputs),
            nodes_values=of_nodes(self.thresholds),
            nodes_truenodeids=of_nodes(children[:, 0]),
            nodes_falsenodeids=of_nodes(children[:, 1]),
            target_treeids=tree[~is_split].tolist(),
            target_nodeids=number[~is_split].tolist(),
            target_ids=self.outputs[tree[~is_split]].tolist(),
            target_weights=self.values.tolist(),
        )


@dataclass(frozen=True)
class Generated:
    """More inputs for the trees, after the encoder's. Each is one weighted sum of inputs divided by another."""

    terms: Array  # int32 [generated, 2, TERMS]: inputs of the numerator, then of the divisor
    weights: Array  # float32, likewise
    offsets: Array  # float32 [generated, 2]

    @classmethod
    def none(cls) -> "Generated":
        return cls(np.zeros((0, 2, TERMS), np.int32), np.zeros((0, 2, TERMS), np.float32), np.zeros((0, 2), np.float32))

    def __len__(self) -> int:
        return len(self.terms)

    @np.errstate(all="ignore")
    def values(self, x: Array) -> Array:
        """By the same float32 operations in the same order as in ONNX, so that ties fall the same way."""
        terms = x.T[self.terms]
        terms *= self.weights[..., None]
        terms[:, :, 0] += self.offsets[..., None]
        totals = terms.cumsum(axis=2)[:, :, -1]  # `sum` promises no order.
        found: Array = (totals[:, 0] / totals[:, 1]).T
        return found

    def to_onnx(self, x: OnnxValue) -> OnnxValue:
        def total(side: int) -> OnnxValue:
            terms = [x.columns(self.terms[:, side, at]) * self.weights[:, side, at] for at in range(TERMS)]
            return sum(terms[1:], terms[0] + self.offsets[:, side])

        return x.graph.side_by_side([x, total(0) / total(1)]) if len(self) else x

    def check(self, inputs: int) -> bool:
        shapes = self.terms.shape, self.weights.shape, (*self.offsets.shape, TERMS)
        numbers = all(map(_is_finite_float32, (self.weights, self.offsets)))
        whole = self.terms.dtype == np.int32 and _is_below(self.terms, inputs)
        return set(shapes) == {(len(self), 2, TERMS)} and numbers and whole


class Trees(Predictor):
    kind = "trees"
    dtype = np.float32

    def __init__(self, width: int, base: Array, forest: Forest, generated: Generated) -> None:
        """`width` counts the encoder's inputs. `base`, float32 [outputs], is the answer before any tree."""
        self.width, self.base, self.forest, self.generated = width, base, forest, generated
        self.nbytes = 24 * len(forest.values)
        self.work_per_row = _WORK_A_SPLIT * len(forest.values) + width
        self.widest = max(width + len(generated), len(base))

    @cached_property
    def _used(self) -> Array:
        """The encoder's inputs that some tree splits on."""
        return np.unique(self.forest.inputs[self.forest.inputs < self.width])

    @cached_property
    def _sum(self) -> Callable[..., Array]:
        """It takes those inputs, then the generated ones."""
        from fitd.families.trees.answering import TreeSum  # Numba is slow to import.

        taken = np.append(self._used, self.width + np.arange(len(self.generated)))
        forest = replace(self.forest, inputs=taken.searchsorted(self.forest.inputs).astype(np.int32))
        return TreeSum(*vars(forest).values(), outputs=len(self.base))

    def scaled(self, factor: float) -> "Trees":
        return Trees(self.width, self.base * np.float32(factor), self.forest.scaled(factor), self.generated)

    def warm_up(self) -> None:
        self.outputs(np.zeros((1, self.width), np.float32))

    def outputs(self, x: Array, *, apart: bool = False) -> Outputs:
        generated = [self.generated.values(x)] if len(self.generated) else []
        return [np.add(self._sum(x.take(self._used, axis=1), *generated), self.base, order="C")]

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"kind": self.kind, "width": self.width}, {
            "base": self.base,
            **vars(self.forest),
            **vars(self.generated),
        }

    @classmethod
    def load(cls, structure: Mapping[str, Any], tensors: Mapping[str, Array]) -> Self:
        forest = Forest(*(tensors[field.name] for field in fields(Forest)))
        generated = Generated(*(tensors[field.name] for field in fields(Generated)))
        return cls(int(structure["width"]), tensors["base"], forest, generated)

    def check(self, inputs: int, outputs: int) -> bool:
        fits = self.width == inputs and self.base.shape == (outputs,) and _is_finite_float32(self.base)
        return fits and self.generated.check(inputs) and self.forest.check(inputs + len(self.generated), outputs)

    def to_onnx(self, x: OnnxValue) -> list[OnnxValue]:
        forest = self.forest
        if not len(forest.sizes):  # ONNX has no empty ensemble, so one leaf adds nothing.
            zero = np.zeros(1, np.int32)
            forest = replace(forest, sizes=zero, outputs=zero, values=zero.astype(np.float32))
        added = forest.to_onnx(self.generated.to_onnx(x.cast(np.float32)), len(self.base))
        return [(added + self.base).cast(np.float64)]

    def weights(self) -> TrainedTrees:
        forest, ends = self.forest, np.cumsum(self.forest.sizes).tolist()
        trees = [
            TrainedTree(
                output=int(forest.outputs[tree]),
                inputs=forest.inputs[start:end].tolist(),
                thresholds=forest.thresholds[start:end].tolist(),
                children=forest.children[start:end].tolist(),
                values=forest.values[start + tree : end + tree + 1].tolist(),
            )
            for tree, (start, end) in enumerate(zip([0, *ends], ends, strict=False))
        ]
        generated = [
            GeneratedInput(inputs=terms.tolist(), weights=weights.tolist(), offsets=offsets.tolist())
            for terms, weights, offsets in zip(*vars(self.generated).values(), strict=True)
        ]
        return TrainedTrees(base=self.base.tolist(), generated=generated, trees=trees)


def _is_below(indexes: Array, count: int) -> bool:
    return bool(((indexes >= 0) & (indexes < count)).all())


def _is_finite_float32(values: Array) -> bool:
    return values.dtype == np.float32 and bool(np.isfinite(values).all())
