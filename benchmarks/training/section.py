"""An epoch of each shape, on fitd and on every peer."""

from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from importlib.util import find_spec
from itertools import chain
from statistics import geometric_mean

from benchmarks.rows import NOT_INSTALLED, Figure, Row, Verdict, advantage, at_least, judged_by_loss
from benchmarks.run import Run, serve
from benchmarks.timing import in_turns
from benchmarks.training import hosts, shapes
from benchmarks.training.on_fitd import EpochTimer, Jobs
from benchmarks.training.shapes import Shape
from tests.service import Service

JAX = "JAX scan"
RANDOM_SHAPES = 3
NEAR_PEAK = 75  # % of the sgemm peak, at which a shape has met its targets whatever the peers do


@dataclass(frozen=True)
class Result:
    shape: Shape
    fitd: float  # milliseconds an epoch
    peers: dict[str, Figure]
    loss: float
    peer_losses: list[float]
    peak: float  # operations a second

    @property
    def share(self) -> float | None:
        """% of the peak; None where inputs are mostly zeros, which fitd need not multiply."""
        return 100 * self.shape.flops / (self.fitd / 1000) / self.peak if self.shape.inputs == "numbers" else None

    @property
    def near_peak(self) -> bool:
        return self.share is not None and self.share >= NEAR_PEAK

    @property
    def over_jax(self) -> float | None:
        return advantage("ms", self.fitd, {JAX: self.peers[JAX]})


def measure(run: Run) -> Iterator[Row]:
    chosen = run.pick(shapes.FIXED + shapes.drawn(run.seed, RANDOM_SHAPES), shapes.QUICK)
    with serve() as service, hosts.hosts() as processes:
        results = [_race(run, service, processes, shape) for shape in chosen]
    yield from judged(results)


def judged(results: list[Result]) -> Iterator[Row]:
    """By the run's highest peak: a machine's speed drifts, and too low a peak would excuse shapes from targets."""
    peaks = [result.peak for result in results]
    results = [replace(result, peak=max(peaks)) for result in results]
    yield from map(_row, results)
    ratios = [result.over_jax for result in results if result.over_jax and not result.near_peak]
    mean = at_least(geometric_mean(ratios) if ratios else None, 2, "x JAX")
    note = f"sgemm peak: {max(peaks) / 1e9:.0f} GFLOP/s; at its lowest {min(peaks) / 1e9:.0f}"
    yield Row(f"geometric mean of {len(ratios)} shapes", "", "", {}, [mean], note)


def _race(run: Run, service: Service, processes: list[Executor], shape: Shape) -> Result:
    held, _, y = shapes.examples(shape, run.seed)
    jobs = Jobs(service, shape, held, y)
    start = jobs.starting_weights()
    installed = [peer for peer, (_, packages) in hosts.PEERS.items() if all(map(find_spec, packages))]
    # Untimed, so the hosts may compile side by side.
    able, *_ = [
        begun.result() for begun in [p.submit(hosts.begin, installed, shape, run.seed, start) for p in processes]
    ]
    timer = EpochTimer(jobs, 1 + run.rounds, run.pick(0.5, 0.01))
    turn = run.pick(0.2, 0.001)  # seconds
    sides = {
        (peer, process): lambda peer=peer, process=process: process.submit(hosts.epochs, peer, turn).result()
        for peer in able
        for process in processes
    }
    turns = in_turns({"fitd": timer.take_turn} | sides, run.rounds)
    epochs = {side: list(chain.from_iterable(turns[side])) for side in sides}
    # On a busy machine one core beats all.
    peak = max(process.submit(hosts.sgemm_peak, run.pick(4096, 256)).result() for process in processes)
    peers = {peer: "cannot" if peer in installed else NOT_INSTALLED for peer in hosts.PEERS}
    for peer in able:
        peers[peer] = 1000 * min(seconds for process in processes for seconds, _ in epochs[peer, process])
    losses = [epochs[side][run.rounds - 1][1] for side in sides]  # With the one that compiled, as many as fitd's.
    return Result(shape, 1000 * timer.seconds(), peers, timer.loss, losses, peak)


def _row(result: Result) -> Row:
    shape, losses = result.shape, result.peer_losses
    libraries = {peer: figure for peer, figure in result.peers.items() if peer != JAX}
    verdicts: list[Verdict] = [
        at_least(advantage("ms", result.fitd, libraries), 10 if shape.weights <= shapes.SMALL_WEIGHTS else 2),
        at_least(result.over_jax, 1.2, "x JAX"),
    ]
    if result.near_peak:
        verdicts = [*(Verdict(each.result) for each in verdicts), at_least(result.share, NEAR_PEAK, "% of peak")]
    elif result.share is not None:
        verdicts.append(at_least(result.share, 60 if shape.held_to_peak else None, "% of peak"))
    if shape.over_loops:
        loops = {peer: libraries[peer] for peer in ("torch", "scikit-learn")}
        verdicts.append(at_least(advantage("ms", result.fitd, loops), shape.over_loops, "x torch and scikit-learn"))
    note = f"{shape.rows:,} rows; loss {result.loss:.3f}, peers {min(losses):.3f} to {max(losses):.3f}"
    row = Row(shape.name, "ms", result.fitd, result.peers, verdicts, note)
    return judged_by_loss(row, result.loss, losses)
