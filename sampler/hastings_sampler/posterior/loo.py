"""Leave-one-out cross-validation, a block of observations at a time. No log likelihood is stored."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.diagnostics import Finding, Summary
from hastings_sampler.errors import SamplingError, refuse
from hastings_sampler.graph import Array, Shape
from hastings_sampler.naming import column_names
from hastings_sampler.observations import Observed
from hastings_sampler.posterior.blocks import block_of
from hastings_sampler.posterior.comparison import total_se
from hastings_sampler.posterior.computation import Computation
from hastings_sampler.posterior.derivation import DOUBTFUL_FIT
from hastings_sampler.posterior.fit import Evaluation, Fit, flat
from hastings_sampler.posterior.psis import Ratios, tail_length
from hastings_sampler.posterior.records import Influential, Loo, ParetoCounts
from hastings_sampler.rounds import StaleCheckpointError
from hastings_sampler.saving import from_bytes, pack, restore, to_bytes

# The fewest observations in a block, and the most values that it keeps between steps.
_LEAST_BLOCK, _KEPT_VALUES = 128, 1 << 20
# In additions: taking in one log likelihood, and reading one value of a draw.
_SMOOTHING_WORK, _READING_WORK = 100, 100
# A fit with no more values than this is read only once.
_CACHED_VALUES = 1 << 22
_FEWEST_DRAWS, _WORST = 25, 10


def relative_efficiency(summary: Summary, chains: int) -> float:
    """The columns' average ESS for the mean, as a share of the draws. A constant's is 1, as in ArviZ."""
    total = chains * summary["draws"]
    known = [(x["sd"], x["mcse_mean"]) for x in summary["columns"].values() if x["sd"] is not None]
    shares = [(sd / error) ** 2 / total if sd and error else 1.0 for sd, error in known]
    return float(np.mean(shares)) if shares and chains > 1 else 1.0


class CrossValidation(Computation):
    """A row for each observation. Its `row` in a table may be 0, for unknown. `place` is in its own array."""

    columns = ("elpd", "p", "pareto_k", "row", "place")
    chains = 1

    def __init__(self, fit: Fit, efficiency: float) -> None:
        self._fit, self._observed = fit, fit.log_likelihoods
        if fit.prior_only:
            raise refuse(("prior_only",), "These are draws of the prior, and LOO needs the posterior's.")
        self._draws = fit.stored.chains * fit.stored.draws
        if self._draws < _FEWEST_DRAWS:
            raise refuse(
                ("draws",), f"LOO needs at least {_FEWEST_DRAWS} draws, and there are {self._draws}."
            )
        self._tail = tail_length(self._draws, efficiency)
        rows, totals = zip(*(_rows(fit, each) for each in self._observed), strict=True)
        self._places = np.array([np.concatenate(rows), np.concatenate([*map(_places, self._observed)])])
        self.length = self._places.shape[1]
        arrays = [(each.name, each.node.size, _shape(each)) for each in self._observed]
        self.settings = {"arrays": arrays, "origin": fit.target.origin, "draws_used": self._draws}
        self.settings["fingerprint"] = _fingerprint(self._observed)
        self.settings["traits"] = _traits(self._observed, rows, totals)
        self._ratios, self._drawn = Ratios.empty(0), 0

    @cached_property
    def _evaluation(self) -> Evaluation:
        """Of a block that is large enough to be worth what must be done again for each."""
        whole = flat([each.node for each in self._observed])

        def of(size: int) -> Evaluation:
            first = graph.placeholder("first", kind="integer", varying=False)
            return Evaluation(
                self._fit, whole if size == whole.size else block_of(whole, first + graph.arange(size))
            )

        one = of(1)
        reading = _READING_WORK * one.read_size * (one.read_size * self._draws > _CACHED_VALUES)
        most = min(_KEPT_VALUES // (self._tail + 1), _CACHED_VALUES // self._fit.stored.chains)
        wanted = max(_LEAST_BLOCK, 4 * (one.work + reading + one.read_size) / _SMOOTHING_WORK)
        return of(max(int(min(wanted, most, self.length)), 1))

    def steps(self, chains: range, first: int, state: bytes = b"") -> Iterator[Array]:
        evaluation, stored = self._evaluation, self._fit.stored
        stride, read = evaluation.stride(stored.chains), partial(evaluation.given, range(stored.chains))
        given = lru_cache(None if evaluation.read_size * self._draws <= _CACHED_VALUES else 0)(read)
        self._resume(state)
        while first < self.length:
            count = min(evaluation.size, self.length - first)
            draws = range(self._drawn, min(self._drawn + stride, stored.draws))
            log_likelihood = evaluation.at({**given(draws), "first": np.array(first)}).T[:count]
            with np.errstate(all="ignore"):
                rows = self._take(log_likelihood, first, draws)
            first += len(rows)
            yield rows[None]

    def _take(self, log_likelihood: Array, first: int, draws: range) -> Array:
        """The block's rows, if these draws are the last."""
        if not draws.start:
            self._ratios = Ratios.empty(len(log_likelihood))
        self._ratios.add(log_likelihood, self._tail)
        self._drawn = draws.stop % self._fit.stored.draws
        if self._drawn:
            return np.empty((0, len(self.columns)))
        places = self._places[:, first : first + len(log_likelihood)]
        rows = np.vstack([self._ratios.estimates(self._draws), places]).T
        for at in np.flatnonzero(~np.isfinite(rows[:, :2]).all(axis=1))[:1]:
            name = _label(self.settings, first + at, rows[at, -1])
            raise SamplingError(
                "invalid_log_likelihood", f"The log likelihood of {name} is not finite in some draws."
            )
        return rows

    def state(self) -> bytes:
        if not self._drawn:
            return b""
        return to_bytes(pack(self._ratios, "ratios") | {"drawn": np.array(self._drawn)})

    def _resume(self, state: bytes) -> None:
        self._drawn = 0
        if state:
            # A state from another release starts its block again.
            with suppress(StaleCheckpointError):
                saved = from_bytes(state)
                self._drawn, self._ratios = int(saved["drawn"]), restore(Ratios, "ratios", saved)


def _places(observed: Observed) -> Array:
    return observed.part[0] if observed.part else np.arange(observed.node.size)


def _shape(observed: Observed) -> Shape:
    return observed.part[1] if observed.part else observed.node.shape


def _rows(fit: Fit, observed: Observed) -> tuple[Array, int]:
    """Each observation's row, and how many the table had before any were left out. Zeros if unknown."""
    column, shape = fit.observations.column_of(observed), _shape(observed)
    if column is None or column.values.shape != shape[:1]:
        return np.zeros(observed.node.size, int), 0
    rows = column.row_numbers()
    total = max(len(rows) + fit.target.settings.get("dropped", 0), int(rows[-1] - rows[0]) + 1)
    return rows[_places(observed) // math.prod(shape[1:])], total


def _traits(observed: Sequence[Observed], rows: Sequence[Array], totals: Sequence[int]) -> dict[str, str]:
    """Rows are compared only between tables of one size, and by their spacing, as titles may differ."""

    def digest(arrays: Iterable[Array]) -> str:
        return hashlib.blake2b(
            np.concatenate([*arrays]).astype(np.int64).tobytes(), digest_size=8
        ).hexdigest()

    traits = {f"rows of {sum(totals)}": digest(map(np.diff, rows))} if all(totals) else {}
    if all(each.discrete is not None for each in observed):
        traits["censoring"] = digest(
            np.zeros(x.node.size) if x.censored is None else x.censored for x in observed
        )
        traits["measure"] = ", ".join("mass" if each.discrete else "density" for each in observed)
    return traits


def _fingerprint(observed: Sequence[Observed]) -> str | None:
    """Text goes by its sorted levels, so that their order doesn't matter. Last digits don't either."""
    digest = hashlib.blake2b(digest_size=16)
    for each in observed:
        if (values := each.values) is None:
            return None
        if each.levels:
            values = np.argsort(np.argsort(each.levels))[values.astype(int)]
        digest.update(((values + 0.0).view(np.int64) + (1 << 11) >> 12).tobytes())
    return digest.hexdigest()


def _label(settings: Mapping[str, Any], row: int, place: float) -> str:
    for name, count, shape in settings["arrays"]:
        if (row := row - count) < 0:
            index = (
                [(str(at + settings["origin"]),) for at in np.unravel_index(int(place), shape)]
                if shape
                else []
            )
            return column_names(name, [1] * len(index), axes=tuple(index))[0]
    raise IndexError(row)


def report(table: Array, settings: Mapping[str, Any], *, trusted: bool) -> Loo:
    """From the table, as (1, observation, column)."""
    elpd, p, k, rows, places = table[0].T
    threshold = min(1 - 1 / math.log10(settings["draws_used"]), 0.7)
    good, very_bad = int((k <= threshold).sum()), int((k > 1).sum())
    worst = [
        Influential(
            observation=_label(settings, at, places[at]),
            row=int(rows[at]) or None,
            pareto_k=float(k[at]),
            elpd=float(elpd[at]),
        )
        for at in np.argsort(-k, kind="stable")[:_WORST]
    ]
    findings = [] if trusted else [DOUBTFUL_FIT]
    if len(k) == 1:
        message = "The log likelihood is one number, so all is left out at once. Give one for each row."
        findings.append(Finding(code="one_observation", message=message))
    if good < len(k):
        where = worst[0]["observation"] + (f" in row {worst[0]['row']}" if worst[0]["row"] else "")
        message = (
            f"Pareto's k is above {threshold:.2g} for {len(k) - good:,} of {len(k):,} observations, such as "
            f"{where}, so the elpd may be too high. Each sways the fit too much to be left "
            "out by weighting. Look at those rows, or try a model with heavier tails."
        )
        findings.append(Finding(code="high_pareto_k", message=message))
    return Loo(
        elpd=float(elpd.sum()),
        se=total_se(elpd),
        p=float(p.sum()),
        observations=len(k),
        draws=settings["draws_used"],
        k_threshold=threshold,
        k_counts=ParetoCounts(good=good, bad=len(k) - good - very_bad, very_bad=very_bad),
        worst=worst,
        findings=findings,
        fingerprint=settings["fingerprint"],
        traits=settings["traits"],
        pareto_k=k.tolist(),
        pointwise=elpd.tolist(),
    )
