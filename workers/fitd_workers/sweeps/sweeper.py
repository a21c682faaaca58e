"""A sweep has no process of its own: whichever worker is free makes its next trial."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from fitd.errors import FitdError, InvalidInput
from fitd.families.registry import cost_of, family_of
from fitd.search.plan import Proposal, Proposer
from fitd.specs.job import JobSpec
from fitd.store.queue import sweep_queue
from fitd.store.resources import datasets, sweeps, workers
from fitd_workers.sweeps.shared_data import DataCache

log = logging.getLogger("fitd.worker")

Write = Callable[[Connection], object]


class Sweeper:
    def __init__(self) -> None:
        self._proposers: dict[str, Proposer] = {}
        self.data = DataCache()

    def due_trials(self, connection: Connection) -> list[Write]:
        """Sample the trials that are due, with no lock held. The results store them, in the caller's transaction."""
        unfinished = sweep_queue.unfinished(connection)
        self._proposers = {sweep: one for sweep, one in self._proposers.items() if sweep in unfinished}
        self.data.keep_only(unfinished)
        return [self._propose(connection, sweep, number) for sweep, number in unfinished.items() if number]

    def due_for_others(self, connection: Connection, owner: str) -> list[Write]:
        """As `due_trials`, for a worker that is busy with a job of `owner`."""
        return [self._propose(connection, *due) for due in sweep_queue.due_for_others(connection, owner).items()]

    def batchable(self, connection: Connection, sweep: str, spec: JobSpec) -> list[Proposal]:
        """The sweep's next trials, as far as they can train on a GPU together with this one."""
        if not (first := sweep_queue.unfinished(connection).get(sweep)):
            return []
        proposer, found = self._proposers.get(sweep) or self._load(connection, sweep), []
        end = min(proposer.plan.planned + 1, first + cost_of(spec, proposer.dataset).trial_batch - 1)
        with suppress(InvalidInput):  # `due_trials` meets it again, and deals with it.
            for number in range(first, end):
                if proposer.plan.needs_results(number):
                    break
                proposal = proposer.propose(number)
                stays_on_a_cpu = spec.device == "auto" and not proposal.gpu_saving
                if stays_on_a_cpu or _batch_key(proposal.trial.spec) != _batch_key(spec):
                    break
                found.append(proposal)
        return found

    def _propose(self, connection: Connection, sweep: str, number: int) -> Write:
        try:
            proposer = self._proposers.get(sweep) or self._load(connection, sweep)
            proposal = proposer.propose(number, partial(sweep_queue.tried, connection, sweep))
        except FitdError as error:
            reason = error.detail
        except (SQLAlchemyError, OSError):  # The database's trouble passes, so the next look tries again.
            raise
        except Exception as error:  # One sweep must not stop every worker.
            log.error("%s cannot make trial %d", sweep, number, exc_info=error)
            reason = f"Making trial {number} met an unexpected {type(error).__name__}; a worker's log has it."
        else:
            refusal, spec = None, proposal.trial.spec
            try:
                proposal.trial.warnings.extend(
                    workers.admit(connection, spec, cost_of(spec, proposer.dataset).memory_bytes)
                )
            except InvalidInput as error:
                refusal = error
            return partial(sweeps.add_trial, sweep_id=sweep, proposal=proposal, refusal=refusal)
        return partial(sweep_queue.cut_short, sweep_id=sweep, number=number, reason=reason)

    def _load(self, connection: Connection, sweep: str) -> Proposer:
        plan = sweep_queue.plan(connection, sweep)
        self._proposers[sweep] = Proposer(plan, datasets.get(connection, plan.base["dataset"]))
        return self._proposers[sweep]


def _batch_key(spec: JobSpec) -> str:
    return family_of(spec).batch_key(spec)
