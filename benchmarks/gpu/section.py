"""An epoch of each shape, an ensemble and a sweep. The engine is timed alone, so fitd need not be installed."""

import io
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from statistics import fmean
from time import perf_counter

import numpy as np

from benchmarks.gpu import on_torch
from benchmarks.rows import NOT_INSTALLED, Row, advantage, against, at_least, judged_by_loss
from benchmarks.run import Run, finished, serve
from benchmarks.timing import in_turns, seconds
from benchmarks.training.shapes import Layers, Shape, examples
from fitd.encoding.base import Rows
from fitd.specs.history import Epoch
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.dense import DenseWorkload, initial_parameters
from fitd_workers.trainers.gradient.engines.cuda.batched_trials import train_together
from fitd_workers.trainers.gradient.loop import train
from tests.service import FITD
from tests.unwatched import Unwatched

SMALL = Shape((100, 128, 128, 10), 128, 51_200)
SHAPES = {  # and how many times as fast as JAX fitd should be
    SMALL: 2,
    replace(SMALL, dropout=0.1): 2,
    Shape((784, 256, 128, 10), 128, 51_200): 2,
    Shape((256, 1024, 1024, 10), 512, 102_400): 1,
}
MEMBERS = 8
QUICK = Shape((6, 8, 8, 3), 16, 64)
TORCH_PEERS = {"eager": ("eager", 3), "torch.compile": ("compiled", 1.5), "captured by hand": ("captured", None)}
JAX = "JAX scan"
PEER_TRIALS = slice(None, None, 8)  # All trials cost the same, and the eager loop needs minutes for 64.


class Work:
    """One shape's rows and starting weights, which all sides share. An eighth as many rows again can validate."""

    def __init__(self, shape: Shape, seed: int, members: int = 1) -> None:
        self.members = members
        _, self.all_x, self.all_y = examples(replace(shape, rows=shape.rows * 9 // 8), seed)
        self.shape, self.x, self.y = shape, self.all_x[: shape.rows], self.all_y[: shape.rows]
        self.rows = Rows(self.x, self.y.astype(np.int32))
        self.held_out = Rows(self.all_x[shape.rows :], self.all_y[shape.rows :].astype(np.int32))
        workload = DenseWorkload.of(
            JobSpec(dataset="made", target="y", **self.spec(1)), "softmax", shape.widths[-1], self.rows
        )
        self.networks = [workload.network(flat) for flat in initial_parameters(workload, None, None)]
        self.starts: list[Layers] = [[(layer.weight, layer.bias) for layer in one] for one in self.networks]

    def spec(self, epochs: int, rate: float | None = None) -> dict:
        shape = self.shape
        layers = [{"units": units, "activation": "relu", "dropout": shape.dropout} for units in shape.widths[1:-1]]
        options = {"loss": "cross_entropy", "learning_rate": rate or shape.learning_rate, "batch_size": shape.batch}
        model = {"type": "mlp", "layers": layers, "ensemble": self.members}
        return {"model": model, "hyperparameters": options | {"epochs": epochs}}

    def on_fitd(self, device: str, epochs: int, rate: float | None = None, held_out: Rows | None = None) -> list[Epoch]:
        spec, monitor = JobSpec(dataset="made", target="y", **self.spec(epochs, rate)), Unwatched()
        train(spec, "softmax", self.shape.widths[-1], self.rows, held_out, monitor, device=device, start=self.networks)
        return monitor.history


def measure(run: Run, device: str, torch_device: str, earlier: Path | None = None) -> Iterator[Row]:
    """`earlier` is a checkout of an earlier release, whose sweep over HTTP is timed too."""
    for shape in run.pick(SHAPES, [QUICK]):
        yield _one_network(run, Work(shape, run.seed), device, torch_device)
    if not run.quick and _jax_has_a_gpu():
        yield _ensemble(run, Work(SMALL, run.seed, MEMBERS), device)
    yield from _sweep(run, Work(run.pick(SMALL, QUICK), run.seed), device, torch_device, earlier)


def _one_network(run: Run, work: Work, device: str, torch_device: str) -> Row:
    """Each peer is tried with either BLAS, and every side keeps the best of as many epochs."""
    races = [_race(run, work, device, torch_device, blas) for blas in run.pick(on_torch.BLAS, on_torch.BLAS[:1])]
    results = {side: [epoch for race in races for epoch in race[side]] for side in races[0]}
    micros = 1e6 * work.shape.batch / work.shape.rows
    peers = {side: micros * min(spent for spent, _ in epochs) for side, epochs in results.items()}
    ours, loss = peers.pop("fitd"), results.pop("fitd")[-1][1]
    targets = {peer: target for peer, (_, target) in TORCH_PEERS.items()} | {JAX: SHAPES.get(work.shape)}
    verdicts = [at_least(advantage("µs", ours, {peer: peers[peer]}), targets[peer]) for peer in peers]
    losses = [epochs[-1][1] for epochs in results.values()]
    note = f"loss {loss:.3f}, peers {min(losses):.3f} to {max(losses):.3f}"
    row = Row(f"a step of {work.shape.name}", "µs", ours, peers | {JAX: peers.get(JAX, NOT_INSTALLED)}, verdicts, note)
    return judged_by_loss(row, loss, losses)


def _race(run: Run, work: Work, device: str, torch_device: str, blas: str) -> dict[str, list[tuple[float, float]]]:
    """The seconds and the loss of an epoch, for each side and round."""
    given = work.shape, work.x, work.y, work.starts[0]
    training = {peer: on_torch.epochs(*given, torch_device, way, blas) for peer, (way, _) in TORCH_PEERS.items()}
    if not run.quick and _jax_has_a_gpu():
        from benchmarks.training import on_jax

        training[JAX] = on_jax.epochs(*given)
    sides = {peer: partial(next, epochs) for peer, epochs in training.items()}
    in_turns(sides, 1)  # They compile.
    return in_turns({"fitd": partial(_warm_epoch, run, work, device)} | sides, run.rounds)


def _warm_epoch(run: Run, work: Work, device: str) -> tuple[float, float]:
    """The seconds of the last epoch but one, which shuffles for the next as a peer's does for itself. The last loss."""
    *_, timed, last = work.on_fitd(device, 1 + run.rounds)
    return timed.seconds, last.train_loss


def _ensemble(run: Run, work: Work, device: str) -> Row:
    from benchmarks.gpu import on_jax

    next(epochs := on_jax.epochs(work.shape, work.x, work.y, work.starts))  # It compiles.
    results = in_turns({"fitd": partial(_warm_epoch, run, work, device), JAX: partial(next, epochs)}, run.rounds)
    ours, theirs = (1e6 * work.shape.batch / work.shape.rows * min(one)[0] for one in results.values())
    loss, their_loss = (one[-1][1] for one in results.values())
    name, note = f"a step of {work.members} networks of {work.shape.name}", f"loss {loss:.3f}, peer {their_loss:.3f}"
    return judged_by_loss(against(name, "µs", ours, {JAX: theirs}, 2, note), loss, [their_loss])


def _jax_has_a_gpu() -> bool:
    if not find_spec("jax"):
        return False
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")  # By default it rounds a product's inputs to 10 bits.
    return jax.default_backend() == "gpu"


def _sweep(run: Run, work: Work, device: str, torch_device: str, earlier: Path | None) -> Iterator[Row]:
    """Everything is timed, also capturing. fitd validates after each epoch, and the peer does not."""
    epochs, rates = run.pick(8, 2), np.geomspace(1e-4, 1e-2, run.pick(64, 3)).tolist()
    ours, began = [], perf_counter()
    loop = partial(on_torch.epochs, work.shape, work.x, work.y, work.starts[0], torch_device, "eager", on_torch.BLAS[0])
    losses = [list(islice(loop(rate), epochs))[-1][1] for rate in rates[PEER_TRIALS]]
    peers, theirs = {"eager": len(losses) / (perf_counter() - began)}, fmean(losses)

    def row(name: str, spent: float, last_losses: list[float]) -> Row:
        loss = fmean(last_losses[PEER_TRIALS])
        note = f"mean loss {loss:.3f}, peer {theirs:.3f}"
        made = against(f"{len(rates)} trials of {epochs} epochs{name}", "trials/s", len(rates) / spent, peers, 20, note)
        return judged_by_loss(made, loss, [theirs])

    tasks = [lambda rate=rate: ours.append(work.on_fitd(device, epochs, rate, work.held_out)) for rate in rates]
    yield row("", seconds(train_together, device, tasks, MemoryError), [one[-1].train_loss for one in ours])
    if run.quick or not Path(FITD).exists():
        return
    made = row(", over HTTP, each scored and stored", *_sweep_over_http(work, epochs, rates))
    if earlier:
        source = os.pathsep.join(str(earlier.resolve() / folder) for folder in ("", "app", "workers", "migrations"))
        before = {"earlier release": len(rates) / _sweep_over_http(work, epochs, rates, PYTHONPATH=source)[0]}
        verdict = at_least(advantage(made.unit, made.fitd, before), 2)
        made = replace(made, peers=peers | before, verdicts=[*made.verdicts, verdict])
    yield made


def _sweep_over_http(work: Work, epochs: int, rates: list[float], **variables: str) -> tuple[float, list[float]]:
    parts = np.repeat(["train", "validation"], [len(work.rows), len(work.held_out)])
    np.savez(file := io.BytesIO(), x=work.all_x, y=work.all_y, part=parts)
    with serve("--workers", "1", **variables) as service:
        dataset = service.upload(file.getvalue(), "sweep.npz")
        options = {"task": "classification", "device": "cuda", "split": {"column": "part"}}
        finished(service, dataset, **options, **work.spec(1))
        base = {"dataset": dataset["id"], "target": "y", **options, **work.spec(epochs)}
        request = {"base": base, "space": {"hyperparameters.learning_rate": {"choice": rates}}, "prune": False}
        began = perf_counter()
        sweep = service.http.post("/v1/sweeps", params={"wait": 600}, json=request | {"search": "grid"}).json()
        spent = perf_counter() - began
        assert [trial["status"] for trial in sweep["trials"]] == ["succeeded"] * len(rates), sweep
        return spent, [service.history({"id": trial["job"]})[-1]["train_loss"] for trial in sweep["trials"]]
