"""Training on a GPU. Only `runtime.py` and `fused` call CUDA; the rest runs on any device."""

from contextlib import closing

from fitd.families.dense.family import Dense
from fitd.specs.job import JobSpec
from fitd_workers.trainers.gradient.engine import EngineFactory, OpenEngine


def _load(spec: JobSpec, device: str) -> OpenEngine:
    from fitd_workers.trainers.gradient.engines.cuda.batched_trials import CURRENT_TRIAL, TrialEngine
    from fitd_workers.trainers.gradient.engines.cuda.devices import open_engine

    if trial := CURRENT_TRIAL.get():
        return lambda workload, _: closing(TrialEngine(trial, Dense().batch_key(spec), workload))
    return lambda workload, monitor: open_engine(device, workload, monitor.poll)


FACTORY = EngineFactory("torch", lambda _, device: device != "cpu", _load)
