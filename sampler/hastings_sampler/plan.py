"""A spec that has been checked, with everything that follows from it and nothing that depends on a run."""

import contextlib
import secrets

import numpy as np

from hastings_sampler.caching import cached_property
from hastings_sampler.chains.starts import read_start
from hastings_sampler.compiled import WIDE, Models, this_thread
from hastings_sampler.errors import SamplingError, refuse
from hastings_sampler.graph import Array
from hastings_sampler.limits import Limits
from hastings_sampler.spec import JobSpec
from hastings_sampler.table import Table

DEFAULT_CHAINS = 8
DEFAULT_BURN_IN = 1000

_MOST_SHARDS = 64
# The chains that fill one of the widest registers. Shards don't depend on the machine at hand.
_NARROW = 8
# In additions: a step so long that one register's worth of chains keeps a core busy, and the least work
# that is worth a shard of its own.
_LONG_STEP = 2_000
_SHARD_WORK = 1e9


class Plan:
    def __init__(self, spec: JobSpec, table: Table | None, limits: Limits, models: Models) -> None:
        self.spec, self.limits = spec, limits
        self.seed = secrets.randbelow(2**53) if spec.seed is None else spec.seed
        self.compiled = model = models.get(spec, table, limits)
        self.target, self.proposal, self.derived = model.target, model.proposal, model.derived
        self.dimensions, self.columns, self.discrete = model.target.dimensions, model.columns, model.discrete
        self.given_starts = read_start(spec.start, self.target)
        self.chains = _count_chains(spec.chains, len(self.given_starts))
        self.goal, self.keep_burn_in = spec.goal, spec.keep_burn_in
        # None where burn-in decides.
        self.burn_in = DEFAULT_BURN_IN if spec.burn_in is None and not self.proposal.adapts else spec.burn_in
        self.thin = spec.thin or (1 if spec.draws else None)
        self._check_limits()

    def steps(self, draws: int, thin: int | None) -> int:
        return (self.burn_in or 0) + (thin or 1) * draws

    def _check_limits(self) -> None:
        limits, draws = self.limits, self.spec.draws or 1
        for field, what, size, most in (
            ("chains", "chains", self.chains, limits.max_chains),
            ("target", "dimensions", self.dimensions, limits.max_dimensions),
            ("derived", "columns", len(self.columns), limits.max_columns),
            ("draws", "draws a chain", draws, limits.max_draws),
            ("burn_in", "steps of burn-in", self.burn_in or 0, limits.max_steps),
            ("thin", "steps a chain", self.steps(draws, self.thin), limits.max_steps),
            (
                "chains",
                "values in one draw of all chains",
                self.chains * len(self.columns),
                limits.max_elements,
            ),
        ):
            if size > most:
                raise refuse((field,), f"The job has {size:,} {what}, and the limit is {most:,}.")

    @cached_property
    def shards(self) -> tuple[range, ...]:
        """The chains of a shard share their tuning. Without tuning, the split has no effect on the draws."""
        least, count = WIDE, _MOST_SHARDS
        if not self.proposal.adapts:
            step = self.target.work + 100 * self.dimensions
            least = _NARROW if step > _LONG_STEP and self.chains <= WIDE else WIDE
            if self.spec.draws:
                work = step * self.chains * self.steps(self.spec.draws, self.thin)
                count = int(np.clip(work / _SHARD_WORK, 1, count))
        size = least * -(-self.chains // (least * count))
        return tuple(range(first, min(first + size, self.chains)) for first in range(0, self.chains, size))

    @cached_property
    def starts(self) -> Array:
        """As (chain, coordinate). Raises SpecError if one that was given won't do, or none is found."""
        return self.compiled.start_search.find(self.given_starts, self.chains, self.seed)

    def first_starts(self) -> Array:
        """Enough to show that starts can be found. Those that were given are always all looked at."""
        search = self.compiled.start_search
        if self.chains <= search.batch or len(self.given_starts) > 1:
            return self.starts
        return search.find(self.given_starts, search.batch, self.seed)


def _count_chains(asked: int | None, rows: int) -> int:
    if rows > 1 and asked not in (None, rows):
        raise refuse(
            ("start",), f"There are {rows} starts for {asked} chains. Give one, or one for each chain."
        )
    return asked or (rows if rows > 1 else DEFAULT_CHAINS)


def make_plan(
    spec: JobSpec,
    *,
    table: Table | None = None,
    limits: Limits = Limits(),
    verify: bool = True,
    models: Models | None = None,
) -> Plan:
    """Raises SpecError. Without `verify`, the starts and the proposal's soundness are taken on trust."""
    plan = Plan(spec, table, limits, models or this_thread.models)
    if verify:
        # A Python target that raises fails its job, at the start as anywhere else.
        with contextlib.suppress(SamplingError), plan.compiled.in_use:
            plan.proposal.verify(plan.first_starts())
    return plan
