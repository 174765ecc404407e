"""Jobs that are computed from another's draws: new columns, and the tables behind LOO and predictive checks.

Such a job's spec holds its `parent`, the `draws` that it takes of that, and whether those are `trusted`.
Beside them is `loo`, `ppc`, or the request for new columns. It has one round of slices, and then its check.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate
from time import monotonic
from typing import Any

import numpy as np

from hastings_sampler.compiled import target_of
from hastings_sampler.errors import SamplingError, refuse
from hastings_sampler.posterior.checks import Replication
from hastings_sampler.posterior.computation import Computation
from hastings_sampler.posterior.derivation import NewColumns, check_slice
from hastings_sampler.posterior.fit import Fit, Stored
from hastings_sampler.posterior.loo import CrossValidation
from hastings_sampler.rounds import Ending, Round, ShardReport, Slice
from hastings_sampler.spec import DeriveSpec, parse_derivation, parse_spec
from hastings_sampler.table import Table
from hastings_worker.errors import NotFoundError
from hastings_worker.store.blocks import Array
from hastings_worker.store.draws import Draws
from hastings_worker.store.tasks import Claim, Effort, Recipe, ShardView, Tasks

Recipes = Callable[[str], Recipe]

_LINKS = ("parent", "draws", "trusted")
_MOST_ANCESTORS = 16


def request_in(spec: dict[str, Any]) -> DeriveSpec:
    return parse_derivation({name: value for name, value in spec.items() if name not in _LINKS})


def load_fit(recipes: Recipes, draws: Draws, job_id: str, count: int, depth: int = 0) -> Fit:
    """With this many of the job's draws. Raises NotFoundError if it, or a job that it comes from, is gone."""
    recipe = recipes(job_id)
    layout = recipe.layout

    def read(columns: Sequence[int], some: range, chains: range) -> Array:
        return draws.read(layout, some, chains=chains, columns=columns)

    stored = Stored(layout.columns, layout.chains, count, read)
    if "parent" not in recipe.spec:
        spec = parse_spec(recipe.spec)
        target = target_of(spec, recipe.table, recipe.limits)
        return Fit.of(spec, target, recipe.table, recipe.limits, recipe.seed, stored)
    if depth == _MOST_ANCESTORS:
        raise refuse(("parent",), f"Jobs can be derived from each other only {_MOST_ANCESTORS} deep.")
    parent = load_fit(recipes, draws, recipe.spec["parent"], recipe.spec["draws"], depth + 1)
    return NewColumns(parent, request_in(recipe.spec), recipe.table).fit(stored)


def computation_for(spec: dict[str, Any], fit: Fit, table: Table | None) -> Computation:
    if "loo" in spec:
        return CrossValidation(fit, **spec["loo"])
    return Replication(fit) if "ppc" in spec else NewColumns(fit, request_in(spec), table)


@contextmanager
def _needing_parent() -> Iterator[None]:
    try:
        yield
    except NotFoundError:
        raise SamplingError("parent_deleted", "The job that this one is computed from was deleted.") from None


class Deriving:
    """What a worker keeps of such a job between slices."""

    def __init__(self, recipe: Recipe, tasks: Tasks, draws: Draws) -> None:
        self._recipe, self._tasks, self._draws = recipe, tasks, draws
        self._is_helper = not recipe.spec.keys().isdisjoint(("loo", "ppc"))
        self._computation: Computation | None = None
        self.in_use = threading.Lock()

    def _load(self) -> Computation:
        spec = self._recipe.spec
        fit = load_fit(self._tasks.recipe, self._draws, spec["parent"], spec["draws"])
        self._parent = self._tasks.recipe(spec["parent"]).layout
        computation = computation_for(spec, fit, self._recipe.table)
        if tuple(computation.columns) != self._recipe.layout.columns:
            raise SamplingError(
                "incompatible_worker", "A worker gives this job other columns than the API did."
            )
        return computation

    def work(self, claim: Claim, seconds: float, most_bytes: int, lap: Callable[[], Effort]) -> Claim | None:
        if claim.shard is None:
            return self._lead(claim, seconds, lap)
        ends = [0, *accumulate(self._recipe.layout.shards)]
        chains, first = range(*ends[claim.shard : claim.shard + 2]), claim.stored["draws"]
        with _needing_parent():
            computation = self._computation = self._computation or self._load()
            deadline, parts, size = monotonic() + seconds, [], 0
            for rows in computation.steps(chains, first, self._tasks.checkpoint(claim) or b""):
                parts.append(rows)
                if (size := size + rows.nbytes) >= most_bytes or monotonic() > deadline:
                    break
            rows = self._with_log_density(np.concatenate(parts, axis=1), chains, first)
        done = first + rows.shape[1]
        report = ShardReport(steps=0, burn_in=0, draws=done, accepted=[], accepted_in_burn_in=[])
        result = Slice(computation.state(), report, rows, rows[:, :0], done == computation.length)
        rates: list[float | None] = [None] * len(chains)
        view = ShardView(min(done / computation.length, 0.99), (rates, rates), None, None)
        return self._tasks.commit_slice(claim, lap(), result, view)

    def _with_log_density(self, rows: Array, chains: range, first: int) -> Array:
        """Every job has that column. New columns take their parent's."""
        if self._is_helper:
            return np.pad(rows, ((0, 0), (0, 0), (0, 1)))
        draws, last = range(first, first + rows.shape[1]), [len(self._parent.columns)]
        return np.concatenate([rows, self._draws.read(self._parent, draws, chains=chains, columns=last)], 2)

    def _lead(self, claim: Claim, seconds: float, lap: Callable[[], Effort]) -> Claim | None:
        layout, count, summary = self._recipe.layout, claim.round.draws, None
        if not self._is_helper:
            found = check_slice(
                layout.columns,
                (layout.chains, count),
                lambda columns, draws: self._draws.read(layout, draws, columns=columns),
                self._tasks.checkpoint(claim),
                seconds=seconds,
                trusted=self._recipe.spec["trusted"],
            )
            if isinstance(found, bytes):
                return self._tasks.commit_unfinished_check(claim, lap(), Round("check", count, 1), found)
            summary = found
        ending = Ending(claim.halted.code, claim.halted.message) if claim.halted else Ending()
        return self._tasks.commit_decision(claim, lap(), ending, None, summary)
