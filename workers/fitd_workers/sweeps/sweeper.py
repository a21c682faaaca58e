"""A sweep has no process of its own: whichever worker is free makes its next trial."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from sqlalchemy import Connection
from sqlalchemy.exc import SQLAlchemyError

from fitd.errors import FitdError, InvalidInput
from fitd.families.memory import needed_bytes
from fitd.families.placement import shape_of, trials_together
from fitd.search.plan import Proposal, Proposer
from fitd.specs.job import JobSpec
from fitd.store.queue import sweep_queue
from fitd.store.resources import datasets, sweeps, workers
from fitd_workers.sweeps import sharing

log = logging.getLogger("fitd.worker")

Step = Callable[[Connection], object]


class Sweeper:
    def __init__(self) -> None:
        self._known: dict[str, Proposer] = {}

    def next_steps(self, connection: Connection) -> list[Step]:
        """Sample the trials that are due, with no lock held. The steps store them, in the caller's transaction."""
        unfinished = sweep_queue.unfinished(connection)
        self._known = {sweep: known for sweep, known in self._known.items() if sweep in unfinished}
        sharing.keep_only(unfinished)
        return [self._step(connection, sweep, number) for sweep, number in unfinished.items() if number]

    def alike(self, connection: Connection, sweep: str, spec: JobSpec) -> list[Proposal]:
        """The sweep's next trials, as far as they can train on a GPU together with this one."""
        if not (first := sweep_queue.unfinished(connection).get(sweep)):
            return []
        proposer, found = self._known.get(sweep) or self._learn(connection, sweep), []
        end = min(proposer.plan.planned + 1, first + trials_together(spec, proposer.dataset) - 1)
        with suppress(InvalidInput):  # `next_steps` meets it again, and deals with it.
            for number in range(first, end):
                if proposer.plan.needs_results(number):
                    break
                proposal = proposer.propose(number)
                stays_on_a_cpu = spec.device == "auto" and not proposal.gpu_saving
                if stays_on_a_cpu or shape_of(proposal.trial.spec) != shape_of(spec):
                    break
                found.append(proposal)
        return found

    def _step(self, connection: Connection, sweep: str, number: int) -> Step:
        try:
            proposer = self._known.get(sweep) or self._learn(connection, sweep)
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
                proposal.trial.warnings.extend(workers.admit(connection, spec, needed_bytes(spec, proposer.dataset)))
            except InvalidInput as error:
                refusal = error
            return partial(sweeps.add_trial, sweep_id=sweep, proposal=proposal, refusal=refusal)
        return partial(sweep_queue.cut_short, sweep_id=sweep, number=number, reason=reason)

    def _learn(self, connection: Connection, sweep: str) -> Proposer:
        plan = sweep_queue.plan(connection, sweep)
        self._known[sweep] = Proposer(plan, datasets.get(connection, plan.base["dataset"]))
        return self._known[sweep]
