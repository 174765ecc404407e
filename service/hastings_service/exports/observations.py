"""The groups of a netCDF file that are about a fit's data. They are computed as the file is written."""

from collections.abc import Collection, Iterator, Sequence
from functools import partial

import numpy as np

from hastings_sampler.observations import Observed
from hastings_sampler.posterior.fit import Evaluation, Fit, flat
from hastings_service.exports.draws import Floats, Labels, Variable
from hastings_service.exports.variables import numbered_axes


def groups_of(
    fit: Fit, included: Collection[str], chains: Sequence[int], draws: range
) -> dict[str, list[Variable]]:
    """Raises SpecError if the fit doesn't serve one that is included."""

    def pieces(observed: Observed) -> Iterator[Floats]:
        evaluation = Evaluation(fit, flat([observed.node]))
        for chain in chains:
            for first in draws[:: (stride := evaluation.stride(1))]:
                yield evaluation(range(chain, chain + 1), range(first, min(first + stride, draws.stop)))

    def computed(observed: Observed, kind: str) -> Variable:
        return Variable(
            observed.name, partial(pieces, observed), _axes(fit, observed, observed.node.shape), kind
        )

    groups, data = {}, fit.observations.data()
    if "log_likelihood" in included:
        groups["log_likelihood"] = [computed(each, "f8") for each in fit.log_likelihoods]
    if "posterior_predictive" in included:
        groups["posterior_predictive"] = [computed(each, _type(each)) for each in fit.replicates]
    groups["observed_data"] = [
        Variable(x.name, partial(iter, [x.values]), _axes(fit, x, x.values.shape), _type(x), False, x.levels)
        for x in data
        if x.values is not None
    ]
    return groups


def _type(observed: Observed) -> str:
    """ArviZ plots integers as bars."""
    return "i8" if observed.discrete else "f8"


def _axes(fit: Fit, observed: Observed, shape: tuple[int, ...]) -> dict[str, Labels]:
    """A part of an array has the positions of its elements. One number has an axis too, as in ArviZ."""
    origin = fit.target.origin
    labels = (
        [observed.part[0]]
        if observed.part
        else [np.arange(origin, origin + length) for length in shape or [1]]
    )
    return numbered_axes(observed.name, labels)
