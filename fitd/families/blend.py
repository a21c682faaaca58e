"""`blend`: bagged networks, trees and a linear fit; and the weighted sum of predictors that it gives."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from fitd.columns import Array
from fitd.encoding.onnx_graph import OnnxValue
from fitd.families.base import Cost, Outputs, Predictor
from fitd.families.dense.family import Dense
from fitd.families.dense.network import Layer, Network
from fitd.families.trees.family import check_loss, tree_bytes, with_trees
from fitd.specs.base import Notice
from fitd.specs.dataset import Dataset
from fitd.specs.job import JobSpec
from fitd.specs.network import MAX_LEAVES, ModelSpec, TreeOptions
from fitd.specs.refusals import refuse_given


class Blended(Dense):
    """Its networks have the options of an `mlp`."""

    trainer = "fitd_workers.trainers.blend:fit"
    grows_trees = bags = True

    def resolve(self, spec: JobSpec, dataset: Dataset) -> tuple[JobSpec, list[Notice]]:
        refuse_given(
            spec.hyperparameters,
            "hyperparameters.",
            ["trace_steps"],
            'a trace follows one network; use model.type "mlp".',
        )
        check_loss(spec)
        # A tree that lacks one column of an interaction fits noise in its place, but here the networks make up for it.
        columns = round(min(1.0, max(0.5, 4 / len(spec.features or [1]))), 2)
        trees = (spec.model.trees or TreeOptions()).filled(column_share=columns)
        spec = with_trees(spec.filled("effort"), dataset, trees)
        return super().resolve(spec.changed(model=spec.model.changed(blend=True)), dataset)

    def wants_validation(self, spec: JobSpec) -> bool:
        return True

    def inherit(self, model: ModelSpec, parent: ModelSpec) -> ModelSpec:
        """Its networks go on from their weights and its trees from their rounds, each with the share that it had."""
        model = super().inherit(model.without("type") if model.type == "mlp" else model, parent)
        return model.filled(trees=parent.trees)

    def cost(self, spec: JobSpec, dataset: Dataset) -> Cost:
        cost = super().cost(spec, dataset)
        return replace(cost, memory_bytes=cost.memory_bytes + tree_bytes(spec, dataset, 4), trial_batch=1)


def tree_members(spec: JobSpec) -> dict[str, TreeOptions]:
    """Trees that are grown differently err differently. The other kinds gain too little for less effort."""
    given = spec.model.trees or TreeOptions()
    kinds = {
        "trees": given,
        "random_trees": given.changed(
            random_thresholds=True,
            leaves=min(2 * given.leaves, MAX_LEAVES),
            learning_rate=min(1, 1.5 * given.learning_rate),
        ),
        "shallow_trees": given.changed(depth=min(given.depth, 3), learning_rate=min(1, 1.5 * given.learning_rate)),
    }
    return kinds if spec.effort == "best" else {"trees": given}


class Blend(Predictor):
    """A part has either one member, which joins each member of the others, or as many as the others."""

    kind = "blend"

    def __init__(self, parts: Sequence[Predictor], shares: Sequence[float]) -> None:
        self.parts = list(zip(parts, shares, strict=True))
        self.dtype = np.float64 if any(part.dtype is np.float64 for part in parts) else np.float32
        self.nbytes = sum(part.nbytes for part in parts)
        self.work_per_row = sum(part.work_per_row for part in parts)
        self.widest = max(part.widest for part in parts)

    def outputs(self, x: Array, *, apart: bool = False) -> Outputs:
        terms = [
            share * np.array(part.outputs(x.astype(part.dtype, copy=False), apart=apart), np.float64)
            for part, share in self.parts
        ]
        return sum(terms[1:], terms[0])

    def warm_up(self) -> None:
        for part, _ in self.parts:
            part.warm_up()

    def pieces(self) -> list[tuple[Predictor, float]]:
        return self.parts

    def dump(self) -> tuple[dict[str, Any], dict[str, Array]]:
        dumps = [part.dump() for part, _ in self.parts]
        tensors = {f"{index}/{name}": array for index, (_, own) in enumerate(dumps) for name, array in own.items()}
        shares = [share for _, share in self.parts]
        return {"kind": self.kind, "parts": [structure for structure, _ in dumps], "shares": shares}, tensors

    @classmethod
    def load(cls, structure: Mapping[str, Any], tensors: Mapping[str, Array]) -> Self:
        from fitd.families.registry import load_predictor  # which imports this module

        def under(prefix: str) -> dict[str, Array]:
            return {name.removeprefix(prefix): array for name, array in tensors.items() if name.startswith(prefix)}

        parts = [load_predictor(part, under(f"{index}/")) for index, part in enumerate(structure["parts"])]
        return cls(parts, [float(share) for share in structure["shares"]])

    def check(self, inputs: int, outputs: int) -> bool:
        return all(math.isfinite(share) and part.check(inputs, outputs) for part, share in self.parts)

    def to_onnx(self, x: OnnxValue) -> list[OnnxValue]:
        parts = [[member * share for member in part.to_onnx(x)] for part, share in self.parts]
        members = [[part[index % len(part)] for part in parts] for index in range(max(map(len, parts)))]
        return [sum(terms[1:], terms[0]) for terms in members]

    def as_networks(self) -> list[Network] | None:
        """Networks of ReLUs, alone or with one linear fit, fold into networks that are hardly any wider."""
        (first, share), *others = self.parts
        networks = first.as_networks()
        if networks is None or networks[0][-1].activation != "identity":
            return None
        scaled = [[*hidden, _layer(last.weight * share, last.bias * share, last)] for *hidden, last in networks]
        match [(part.as_networks(), share) for part, share in others]:
            case []:
                return scaled
            case [([[Layer(activation="identity") as linear]], linear_share)]:
                if {layer.activation for layer in networks[0][:-1]} == {"relu"}:
                    return [_with_linear(network, linear, linear_share) for network in scaled]
        return None


def _with_linear(network: Network, linear: Layer, share: float) -> Network:
    """The linear fit passes through the ReLU layers in two more units an output, since relu(z) - relu(-z) = z."""
    first, *middle, last = network
    outputs = len(last.bias)
    weight = np.vstack([first.weight, linear.weight, -linear.weight])
    layers = [_layer(weight, np.concatenate([first.bias, linear.bias, -linear.bias]), first)]
    for layer in middle:
        wider = np.pad(layer.weight, (0, 2 * outputs))
        wider[-2 * outputs :, -2 * outputs :] = np.eye(2 * outputs)
        layers.append(_layer(wider, np.pad(layer.bias, (0, 2 * outputs)), layer))
    carried = share * np.eye(outputs)
    return [*layers, _layer(np.hstack([last.weight, carried, -carried]), last.bias, last)]


def _layer(weight: Array, bias: Array, like: Layer) -> Layer:
    return Layer(weight.astype(np.float32), bias.astype(np.float32), like.activation)
