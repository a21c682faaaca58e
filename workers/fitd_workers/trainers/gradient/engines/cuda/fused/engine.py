"""The GPU engine with fused steps, many to a graph. Validation, averaging and the rows' loading stay torch's."""

from collections.abc import Callable
from functools import partial

from fitd.columns import Array
from fitd.families.dense.cost import MOST_FUSED_ROWS
from fitd_workers.trainers.gradient.dense import DenseWorkload
from fitd_workers.trainers.gradient.engine import Poll
from fitd_workers.trainers.gradient.engines.cuda import engine
from fitd_workers.trainers.gradient.engines.cuda.fused import functions
from fitd_workers.trainers.gradient.engines.cuda.fused.step import PAD, FusedStep, Tile
from fitd_workers.trainers.gradient.engines.cuda.runtime import Gpu
from fitd_workers.trainers.gradient.engines.torch.engine import micro_batch_rows
from fitd_workers.trainers.gradient.state import State

GRAPH_STEPS = 64
GRAPH_NUMBERS = 2**24  # in the rows of one graph's steps, unless a single step has more
MOST_NUMBERS = 2**27  # in all members' matrices: far below what int32 addresses reach, and little of a GPU's memory

# The hyperparameters that the fused step follows, or that only the loop reads. Any other must have its default.
OPTIONS = {
    *("solver", "loss", "l1", "l2", "class_weight", "optimizer", "momentum", "nesterov", "weight_decay", "clip_norm"),
    *("learning_rate", "schedule", "batch_size", "epochs", "max_steps", "shuffle", "early_stopping", "tolerance"),
    *("average", "quantile", "tweedie_power"),
}


def covers(workload: DenseWorkload) -> bool:
    """Whether the fused step can train it."""
    settings, layers = workload.settings, workload.layers
    numbers = sum((5 * (layer.outputs + PAD) + 2 * workload.batch) * (layer.inputs + PAD) for layer in layers)
    return (
        not settings.model_dump(exclude=OPTIONS, exclude_defaults=True)
        and settings.loss in functions.LOSSES
        and settings.optimizer in functions.OPTIMIZERS
        and workload.head in functions.HEADS
        and all(layer.activation in functions.ACTIVATIONS and layer.inputs for layer in layers)
        and workload.batch <= MOST_FUSED_ROWS
        and workload.batch == micro_batch_rows(workload, engine.MICRO_BATCH_NUMBERS)
        and workload.members * (numbers + 3 * workload.batch * layers[-1].outputs) <= MOST_NUMBERS
    )


class FusedEngine(engine.GpuEngine):
    is_fused = True

    def __init__(self, workload: DenseWorkload, poll: Poll, gpu: Gpu, tile: Tile | None = None) -> None:
        super().__init__(workload, poll, gpu, captures=False)
        step_numbers = workload.members * workload.batch * (workload.layers[0].inputs + PAD + workload.rows.y[0].size)
        streams = self.loader.capacity < len(workload.rows)
        loaded_steps = self.loader.capacity // workload.batch if streams else workload.steps_per_epoch
        slots = min(GRAPH_STEPS, GRAPH_NUMBERS // step_numbers, loaded_steps)
        self._fused = FusedStep(workload, gpu, max(1, slots), self.loss_sums, tile)
        self._fused.launch(rows=1)  # Loads the kernels outside a capture. All is zero yet, and stays so.
        self._graphs: dict[int, Callable[[], None]] = {}  # by the rows of their steps

    def restore(self, state: State) -> None:
        super().restore(state)
        self._fused.load(self.networks.flat.data, self.optimizer.moments)

    def moments(self) -> list[Array]:
        self._fused.save(self.networks.flat.data, self.optimizer.moments)
        return super().moments()

    def _queue(self, step: int, rates: Array) -> None:
        workload, fused = self.workload, self._fused
        schedule = fused.schedule_of(step, rates)
        for done in range(0, len(rates), fused.slots):
            some = schedule[done : done + fused.slots]
            first = (step + done) % workload.steps_per_epoch * workload.batch
            rows = min(len(some) * workload.batch, len(workload.rows) - first)
            if rows not in self._graphs:
                self._graphs[rows] = self._gpu.record(partial(fused.launch, rows))
            self._send(some, fused.schedule[: len(some)])
            fused.take(*self.loader.rows_at(first, rows))
            self._graphs[rows]()
        fused.save(self.networks.flat.data, [])
