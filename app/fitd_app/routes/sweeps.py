"""`/v1/sweeps`."""

from typing import Annotated

from fastapi import Path, Query, Request

from fitd.search.planning import MAX_SPEC_BYTES
from fitd.specs.base import Page
from fitd.specs.sweep import Sweep, SweepSpec, SweepSummary
from fitd.store.resources import sweeps
from fitd_app.http import examples, openapi, waiting
from fitd_app.http.access import CallerDep
from fitd_app.http.bodies import BodyReader
from fitd_app.http.lookups import wait_for_cache_expiry
from fitd_app.http.parameters import IdempotencyKey, PagingDep, Wait, example
from fitd_app.http.routing import new_router
from fitd_app.state import StateDep
from fitd_app.tasks.submission import is_large_sweep, parse_sweep, submit_sweep

router = new_router("/v1/sweeps", "sweeps", "train")

LARGE_SPEC_BYTES = 20_000
MAX_BODY_BYTES = 4 * MAX_SPEC_BYTES  # which is counted without white space
SweepId = Annotated[str, Path(description="The sweep's id.", openapi_examples=example(examples.id_of("sw")))]
EXAMPLE = {
    "base": {
        **examples.JOB,
        "model": {"type": "mlp", "layers": [{"units": 16}]},
        "hyperparameters": {"epochs": 50},
    },
    "space": {
        "hyperparameters.learning_rate": {"log_uniform": [0.001, 0.1]},
        "model.layers.0.units": {"choice": [8, 32]},
    },
    "max_trials": 8,
}


@router.post("", status_code=202, openapi_extra=openapi.own_body(openapi.json_content(SweepSpec, EXAMPLE)))
async def create_sweep(
    request: Request, state: StateDep, caller: CallerDep, key: IdempotencyKey, wait: Wait = 0
) -> Sweep:
    """Search a space of options for the best model. Each trial is a job; what is wrong with one is refused now."""
    body = await BodyReader(request, MAX_BODY_BYTES).read_all()
    in_pool = (
        len(body) > LARGE_SPEC_BYTES
        or is_large_sweep(spec := parse_sweep(body))
        or await state.is_wide(spec.base.dataset)
    )
    sweep = await state.run_task(in_pool, submit_sweep, body, caller, key)
    return await waiting.wait_for_sweep(request, sweep.id, wait, known=sweep) if wait else sweep


@router.get("")
async def list_sweeps(paging: PagingDep, state: StateDep) -> Page[SweepSummary]:
    """List sweeps, newest first, without their trials."""
    return await state.read(sweeps.page, **paging)


@router.get("/{sweep_id}")
async def get_sweep(sweep_id: SweepId, request: Request, wait: Wait = 0) -> Sweep:
    """Show a sweep's trials and the best so far."""
    return await waiting.wait_for_sweep(request, sweep_id, wait)


@router.post("/{sweep_id}/cancel")
async def cancel_sweep(sweep_id: SweepId, state: StateDep, caller: CallerDep) -> Sweep:
    """Stop a sweep and its unfinished trials. The best so far stays, and no alias moves."""
    return await state.write(sweeps.cancel, sweep_id, caller)


@router.delete("/{sweep_id}", status_code=204)
async def delete_sweep(
    sweep_id: SweepId,
    state: StateDep,
    caller: CallerDep,
    models: Annotated[bool, Query(description="Delete its models too, but for the best and those in use.")] = False,
) -> None:
    """Delete a sweep that has ended, and its jobs."""
    await state.write(sweeps.delete, sweep_id, caller, with_models=models)
    if models:
        await wait_for_cache_expiry()
