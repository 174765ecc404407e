"""From a checked spec to the record that the store queues."""

from collections.abc import Mapping
from typing import Any

from pydantic_core import to_json

from hastings_sampler import engine
from hastings_sampler.plan import Plan
from hastings_sampler.spec import JobSpec
from hastings_worker.store import Definition, NewJob

# Guesses for the reservation. A job that turns out to need more is given it while the store has room.
_CHECKPOINT_VALUES_PER_DIMENSION = 4
_CHECKPOINT_VALUES_PER_CHAIN = 32
_SUMMARY_BYTES_PER_COLUMN = 400
_TUNED_BURN_IN_STEPS = 2000
_WITH_STATISTICS = ("hmc", "nuts")


def _working_bytes(plan: Plan) -> int:
    values = _CHECKPOINT_VALUES_PER_CHAIN + _CHECKPOINT_VALUES_PER_DIMENSION * plan.dimensions
    return 8 * plan.chains * values + _SUMMARY_BYTES_PER_COLUMN * len(plan.columns) + _burn_in_bytes(plan)


def _burn_in_bytes(plan: Plan) -> int:
    steps = _TUNED_BURN_IN_STEPS if plan.burn_in is None else plan.burn_in
    return 8 * plan.chains * (len(plan.columns) + 1) * steps * plan.keep_burn_in


def prepare(raw: Mapping[str, Any], spec: JobSpec, plan: Plan) -> NewJob:
    """`raw` is the spec as it was submitted. The record is small, and holds on to neither it nor the plan."""
    first = engine.first_round(plan)
    definition = Definition(
        seed=plan.seed,
        columns=tuple(plan.columns),
        discrete=tuple(plan.discrete),
        shards=tuple(map(len, plan.shards)),
        labels=dict(spec.labels),
        limits=plan.limits,
    )
    return NewJob(
        spec=to_json(raw),
        definition=definition,
        dataset=spec.target.dataset,
        goal=plan.goal,
        round=first,
        settings=engine.resolved_settings(plan, plan.goal, first, [None] * len(plan.shards)),
        working_bytes=_working_bytes(plan),
        burn_in_bytes=_burn_in_bytes(plan),
        statistics=dict(spec.proposal_spec)["kind"] in _WITH_STATISTICS and not spec.tempering,
    )
