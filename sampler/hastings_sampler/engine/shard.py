"""Takes one shard's chains through tuning, burn-in and sampling, one short kernel call at a time."""

from collections.abc import Iterator
from time import perf_counter

import numpy as np

from hastings_sampler.chains.group import Group
from hastings_sampler.chains.proposal import Tuned
from hastings_sampler.chains.transition import TALLIES, Arrays
from hastings_sampler.engine.checkpoint import Progress
from hastings_sampler.engine.runtime import runtime_of
from hastings_sampler.engine.thinning import suggest_thin, window_steps
from hastings_sampler.errors import SamplingError, beyond_floats, show_point
from hastings_sampler.graph import Array, stream_keys
from hastings_sampler.plan import Plan
from hastings_sampler.rounds import Round, ShardReport

# After tuning, so many steps at least show how the chains mix.
_LEAST_SETTLING = 32
_RUNAWAY = 1e300
# One call keeps this many values at most, and computes derived columns with this much work at most.
_CALL_VALUES = 1 << 20
_DERIVED_WORK = 2e8
# Room is set aside for later rounds, up to so many times the draws and so many values. It costs nothing until
# it is written to, and copying the draws would cost about as much as checking them.
_SPARE_TIMES, _SPARE_VALUES = 8, 1 << 27


def new_group(plan: Plan, chains: range) -> Group:
    starts = np.array(plan.starts[chains.start : chains.stop])
    return Group(plan.seed, chains, starts, plan.spec.start is not None)


class Shard:
    def __init__(self, plan: Plan, progress: Progress, *, lasting: bool = False) -> None:
        """A `lasting` shard may go through several rounds."""
        self.plan, self.progress, self.group = plan, progress, progress.group
        self._runtime = runtime_of(plan)
        self._keys = stream_keys(plan.seed, "steps", self.group.chains)
        rows = _CALL_VALUES / (len(plan.columns) + 1)
        if derivation := plan.compiled.derivation:
            rows = min(rows, _DERIVED_WORK / (derivation.work + 1))
        self._most_rows = max(int(rows / len(self.group.chains)), 1)
        self._spare = _SPARE_VALUES // (len(self.group.chains) * (len(plan.columns) + 1)) if lasting else 0
        # What this object has made: the first `_kept` draws of `_room`, and steps of burn-in.
        self._room, self._kept = np.empty((len(self.group.chains), 0, len(plan.columns) + 1)), 0
        self._burn_in_draws: list[Array] = []
        self._statistics: dict[str, list[Array]] = {}

    def has_finished(self, round: Round) -> bool:
        return bool(self.progress.in_burn_in) and self.progress.draws >= round.draws

    def work(self, round: Round, most_draws: int) -> Iterator[None]:
        """Works towards the round's end, yielding after each call, until `most_draws` more have been kept."""
        while not self.progress.in_burn_in:
            if self.progress.tuned is None:
                self._tune()
            else:
                self._burn_in()
            yield
            if sum(draws.shape[1] for draws in self._burn_in_draws) >= most_draws:
                return
        if (count := min(round.draws - self.progress.draws, most_draws)) > 0:
            yield from self._sample(count, round.thin or 1)

    def _tune(self) -> None:
        plan, progress, group = self.plan, self.progress, self.group
        if plan.proposal.adapts:
            progress.tuned = plan.proposal.tune(group)
        else:
            progress.tuned, group.state = Tuned(), self._runtime.first_state(group)
        # As a checkpoint would give them back: the layout of an array can change how its sums round.
        for arrays in (group.state, group.tuning):
            arrays.update({name: np.array(value, order="C") for name, value in arrays.items()})
        if progress.tuned is not None:
            settled = max(progress.tuned.settle, _LEAST_SETTLING)
            progress.burn_in = settled if plan.burn_in is None else plan.burn_in

    def _burn_in(self) -> None:
        progress, first = self.progress, self.group.steps
        assert progress.burn_in is not None
        stepper, pace = self._runtime.stepper(self.group)
        left, watched = progress.burn_in - first, 0
        if self.plan.thin is None:
            watched = window_steps(
                progress.burn_in, stepper.work, len(self.group.chains) * self.plan.dimensions
            )
        if left > watched:
            steps = min(left - watched, pace.steps, self._most_rows if self.plan.keep_burn_in else left)
            record = self._run(steps, 1) if self.plan.keep_burn_in else self._run(1, steps)
            self._keep_burn_in(record["draws"], first)
        elif left > 0:
            draws, measured = self._run(left, 1)["draws"], (progress.tuned or Tuned()).autocorrelation_time
            progress.suggested_thin = suggest_thin(draws, stepper.work, len(self.plan.columns), measured / 2)
            self._keep_burn_in(draws, first)
        if self.group.steps >= progress.burn_in:
            progress.in_burn_in = {name: self.group.state[name] for name in TALLIES}

    def _keep_burn_in(self, draws: Array, first: int) -> None:
        if self.plan.keep_burn_in and draws.size:
            steps = range(first + 1, first + 1 + draws.shape[1])
            self._burn_in_draws.append(self._with_derived(draws, steps))

    def _with_derived(self, draws: Array, steps: range) -> Array:
        derivation = self.plan.compiled.derivation
        return derivation.extend(draws, self.plan.seed, self.group.chains, steps) if derivation else draws

    def _make_room(self, draws: int) -> None:
        if draws <= self._room.shape[1]:
            return
        chains, _, columns = self._room.shape
        draws, made = max(draws, min(_SPARE_TIMES * draws, self._spare)), self._room[:, : self._kept]
        if self.plan.derived:
            self._room = np.empty((chains, draws, columns))
        else:
            # The kernel writes each draw where it will stay.
            self._room = self._runtime.stepper(self.group)[0].empty(chains, draws)
        self._room[:, : self._kept] = made

    def _sample(self, count: int, thin: int) -> Iterator[None]:
        progress, group = self.progress, self.group
        assert progress.burn_in is not None
        stepper, pace = self._runtime.stepper(group)
        self._make_room(stop := self._kept + count)
        while (kept := self._kept) < stop:
            due = progress.burn_in + (progress.draws + 1) * thin
            if due - group.steps > pace.steps:
                self._run(1, pace.steps)
            else:
                whole = due - group.steps == thin
                rows = min(stop - kept, pace.steps // thin, self._most_rows) if whole else 1
                place = self._room[:, kept : kept + rows]
                record = self._run(rows, due - group.steps, None if self.plan.derived else place)
                if self.plan.derived:
                    place[...] = self._with_derived(record["draws"], range(due, group.steps + 1, thin))
                for name in stepper.transition.statistics:
                    self._statistics.setdefault(name, []).append(record[name])
                self._kept, progress.draws = kept + rows, progress.draws + rows
            yield

    def _run(self, draws: int, thin: int, out: Array | None = None) -> Arrays:
        group, (stepper, pace) = self.group, self._runtime.stepper(self.group)
        began = perf_counter()
        group.state, record = stepper.run(
            group.state, self._keys, group.tuning, first_step=group.steps, draws=draws, thin=thin, out=out
        )
        pace.note(draws * thin, perf_counter() - began)
        group.steps += draws * thin
        self._check(record["draws"])
        return record

    def _check(self, draws: Array) -> None:
        """A chain can't leave a point whose log density is +inf, so its last draw shows if it met one."""
        target, last = self.plan.target, draws[:, -1:]
        if (np.abs(last) < _RUNAWAY).all():
            return
        for *point, log_density in last[:, 0]:
            position, where = np.array(point), show_point(point, target.columns)
            if log_density == np.inf:
                cause = target.explain(position) or "The log density there is +inf."
                raise SamplingError("invalid_density", f"A chain reached {where}. {cause}")
            if not (np.abs(position) < _RUNAWAY).all():
                raise beyond_floats(f"A chain ran off to {where}.")

    def made(self) -> tuple[Array, Array]:
        """The draws, and the kept steps of burn-in, since this object was built."""
        self._burn_in_draws = [join(self._burn_in_draws or [self._room[:, :0]], 1)]
        return self._room[:, : self._kept], self._burn_in_draws[0]

    def statistics(self) -> Arrays:
        """As (chain, draw), for the draws that `made` gives."""
        self._statistics = {name: [join(parts, 1)] for name, parts in self._statistics.items()}
        return {name: parts[0] for name, parts in self._statistics.items()}

    def report(self) -> ShardReport:
        progress, group = self.progress, self.group
        now = {name: group.state.get(name, np.zeros(len(group.chains))) for name in TALLIES}
        before, tuned = progress.in_burn_in or now, progress.tuned or Tuned()
        return ShardReport(
            steps=group.steps,
            burn_in=progress.burn_in if progress.in_burn_in else None,
            draws=progress.draws,
            accepted=now["accepted"].tolist(),
            accepted_in_burn_in=before["accepted"].tolist(),
            nan_densities=int(now["nan_densities"].sum()),
            divergences=int((now["divergences"] - before["divergences"]).sum()),
            tuned=tuned.report,
            thin=progress.suggested_thin,
            modes=tuned.modes,
        )


def join(parts: list[Array], axis: int) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis)
