"""Leave-one-out cross-validation, a block of observations at a time. No log likelihood is stored."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any

import numpy as np

from hastings_sampler import graph
from hastings_sampler.caching import cached_property
from hastings_sampler.diagnostics import Finding, Summary
from hastings_sampler.errors import SamplingError, refuse
from hastings_sampler.graph import Array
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
    """A row for each observation. Its `place` is its flat position in its own array."""

    columns = ("elpd", "p", "pareto_k", "place")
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
        self._places = np.concatenate(
            [x.part[0] if x.part else np.arange(x.node.size) for x in self._observed]
        )
        self.length = len(self._places)
        arrays = [(x.name, x.node.size, x.part[1] if x.part else x.node.shape) for x in self._observed]
        self.settings = {"arrays": arrays, "origin": fit.target.origin, "draws_used": self._draws}
        self.settings["fingerprint"] = _fingerprint(self._observed)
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
        rows = np.vstack([self._ratios.estimates(self._draws), self._places[first:][: len(log_likelihood)]]).T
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
    elpd, p, k, places = table[0].T
    threshold = min(1 - 1 / math.log10(settings["draws_used"]), 0.7)
    good, very_bad = int((k <= threshold).sum()), int((k > 1).sum())
    worst = [
        Influential(observation=_label(settings, at, places[at]), pareto_k=float(k[at]), elpd=float(elpd[at]))
        for at in np.argsort(-k, kind="stable")[:_WORST]
    ]
    findings = [] if trusted else [DOUBTFUL_FIT]
    if len(k) == 1:
        message = "The log likelihood is one number, so all is left out at once. Give one for each row."
        findings.append(Finding(code="one_observation", message=message))
    if good < len(k):
        message = (
            f"Pareto's k is above {threshold:.2g} for {len(k) - good:,} of {len(k):,} observations, such as "
            f"{worst[0]['observation']}, so the elpd may be too high. Each sways the fit too much to be left "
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
        pareto_k=k.tolist(),
        pointwise=elpd.tolist(),
    )
