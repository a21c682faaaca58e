"""The records that tell compiled code what to do and where. Sizes, offsets and strides count floats.

They are data rather than types, so the kernel is compiled once for all specs.
"""

from typing import Any, get_args

import numpy as np

from fitd.metrics.loss import Head
from fitd.specs.hyperparameters import Loss, Optimizer
from fitd.specs.network import Activation
from fitd_workers.trainers.gradient.engines.cpu.memory import table

# A record holds a choice as its position in the spec's list.
ACTIVATIONS, HEADS, LOSSES, OPTIMIZERS = map(get_args, (Activation, Head, Loss, Optimizer))
RELU, LEAKY_RELU, SIGMOID, TANH, GELU, IDENTITY = map(
    ACTIVATIONS.index, ("relu", "leaky_relu", "sigmoid", "tanh", "gelu", "identity")
)
VALUES, SOFTMAX, EXP = map(HEADS.index, ("values", "softmax", "exp"))
MSE, MAE, CROSS_ENTROPY, POISSON, GAMMA, QUANTILE = map(
    LOSSES.index, ("mse", "mae", "cross_entropy", "poisson", "gamma", "quantile")
)
SGD, ADAM, ADAMW, ADAGRAD, RMSPROP = map(OPTIMIZERS.index, ("sgd", "adam", "adamw", "adagrad", "rmsprop"))

BLOCK_ROWS = 24  # rows of a piece whose gradient is computed and applied at once, while it is in the nearest cache


def _record(*integers: str, floats: str = "") -> np.dtype[Any]:
    fields = [(name, "i8") for name in " ".join(integers).split()] + [(name, "f8") for name in floats.split()]
    return np.dtype(fields, align=True)


LAYER = _record(
    "inputs outputs padded_inputs padded_outputs activation",
    "threshold",  # of dropout, which multiplies what it keeps by `kept_scale`
    "narrow",  # whether the weight is [outputs, inputs]; otherwise it is panels of [inputs, PANEL outputs]
    "sparse",  # whether its products skip the inputs that are zero
    "weight bias",  # within a network
    "source source_stride",  # its inputs, within a workspace
    "values deltas stride",  # its outputs, and the loss's gradient before the activation, within a workspace
    "partial_sums",  # those that threads pass on in a pipeline, within a workspace; 0 where that does not pay
    floats="kept_scale",
)
# Some of a network's parameters, whose gradient is the product of two matrices in the workspace.
PIECE = _record(
    "offset rows width",
    "layer column",  # where `right` is from, -1 for the inputs; the thread that has those columns takes the piece
    "penalised sparse",
    "left left_row left_step",  # [rows, the chunk's rows]
    "right right_stride",  # [the chunk's rows, width]
)
# All that a run's steps need, and where compiled code starts from.
PLAN = _record(
    "layers depth pieces piece_count",  # the addresses and lengths of those tables
    "x y weight order keys",  # the addresses of the data, the row order and the dropout keys; 0 for none
    "row_count inputs target_count",
    "row_bytes",  # of x: four for each input, or one where `centre` and `factor` scale them
    "head loss optimizer nesterov bias batch",
    "chunk",  # the rows of a batch that go through the network together
    "per_sample",  # whether `train_per_sample` makes the steps
    "shards shard_losses",  # their number, and the address of a float64 for each of every member, a line apart
    "fetches_per_block",  # rows of the next chunk to prefetch
    "size member_size",  # a member starts with `size` parameters, and as many for each moment
    "keeps_gradient gradient",  # it is kept whole when summed over chunks, clipped or traced; other shards' lie below
    # The rest lie within a workspace.
    "barrier zeros ones scratch row_weights row_losses",
    "targets target_stride",  # [targets, rows]
    "row_lists row_list_stride input_lists input_list_stride",  # where a sparse layer's inputs are not zero
    floats="momentum weight_decay l1 l2 clip_norm centre factor tweedie_power quantile",
)
layer_at, piece_at, plan_at = table(LAYER), table(PIECE), table(PLAN)
