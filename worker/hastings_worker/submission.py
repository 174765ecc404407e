"""From a checked spec to the record that the store queues."""

import re
from collections.abc import Mapping
from itertools import compress
from typing import Any

from pydantic_core import to_json

from hastings_sampler import engine
from hastings_sampler.limits import Limits
from hastings_sampler.plan import Plan
from hastings_sampler.posterior.computation import Computation
from hastings_sampler.rounds import Round
from hastings_sampler.spec import JobSpec
from hastings_worker.store import Definition, Job, NewJob
from hastings_worker.store.records import OFFERS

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


def _offers(spec: JobSpec, plan: Plan) -> tuple[str, ...]:
    """By the look of its text alone."""
    target, settings = spec.target, plan.target.settings
    text = " ".join([target.stan or target.model or "", *settings.get("model", ()), *spec.derived])
    sampled = {
        line.partition("~")[0].strip() for line in re.split("[;\n]", target.model or "") if "~" in line
    }
    sampled -= {variable.name for variable in plan.target.variables}
    observes = "family" in settings or bool(sampled and (target.data or target.dataset))
    has_log_lik, replicates = (
        observes or "log_lik" in text,
        observes or bool(re.search(r"(y|_)rep\b", text, re.I)),
    )
    offered = (True, observes, has_log_lik and not spec.prior_only, replicates, observes)
    return tuple(compress(OFFERS, offered))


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
        offers=_offers(spec, plan),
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
        webhook=spec.webhook,
        statistics=dict(spec.proposal_spec)["kind"] in _WITH_STATISTICS and not spec.tempering,
    )


def prepare_derived(
    spec: Mapping[str, Any],
    work: Computation,
    parent: Job,
    dataset: str | None,
    labels: dict[str, str],
    limits: Limits,
) -> NewJob:
    """A job that is computed from its parent's draws. It shows the parent's settings beside its own."""
    shards = parent.shards if "loo" not in spec and "ppc" not in spec else (work.chains,)
    seed, columns = getattr(work, "seed", parent.seed), tuple(work.columns)
    discrete = tuple(work.discrete) or (False,) * len(columns)
    definition = Definition(
        seed, columns, discrete, shards, labels, limits, parent=parent.id, offers=parent.offers
    )
    own = {"chains": work.chains, "keep_burn_in": False, "draws": work.length, "until": None}
    return NewJob(
        spec=to_json(spec),
        definition=definition,
        dataset=dataset,
        goal=work.length,
        round=Round("sample", work.length, 1),
        settings=parent.settings | own | work.settings,
        working_bytes=_SUMMARY_BYTES_PER_COLUMN * len(columns),
        webhook=spec.get("webhook"),
    )
