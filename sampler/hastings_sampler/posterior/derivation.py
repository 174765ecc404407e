"""New columns for a fit's draws: derived ones, and predictions for new rows."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hastings_sampler import diagnostics
from hastings_sampler.caching import cached_property
from hastings_sampler.density.target import Quantity, Target
from hastings_sampler.diagnostics import Evidence, Finding, Reader, Summary
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array, Random
from hastings_sampler.language.budget import check_work
from hastings_sampler.language.derived import columns_for, lower_quantities
from hastings_sampler.language.meanings import Meaning
from hastings_sampler.language.names import Names
from hastings_sampler.observations.base import Forecast, NewRows
from hastings_sampler.posterior.computation import Computation
from hastings_sampler.posterior.fit import Evaluation, Fit, Stored, flat, stream
from hastings_sampler.spec import DeriveSpec
from hastings_sampler.table import Column, Table

DOUBTFUL_FIT = Finding(
    code="fit_not_passed",
    message="The draws that this is computed from did not pass their checks. See that job's findings.",
)
_SHOWN_LEVELS = 10


class NewColumns(Computation):
    def __init__(self, fit: Fit, spec: DeriveSpec, table: Table | None = None) -> None:
        """`table` is the dataset that `predict` names."""
        self._fit, limits = fit, fit.observations.limits
        if spec.dataset is not None and table is None:
            raise refuse(("predict", "dataset"), "There is no table for this dataset. Give its columns.")
        self.seed = fit.seed if spec.seed is None else spec.seed
        self.rows: Mapping[str, Array | Column] = (spec.predict or {}) if table is None else table
        random = stream(_digest(spec.derived, self.rows, len(fit.inputs)))
        forecast = Forecast([])
        if spec.predict is not None:
            forecast = fit.observations.forecast(NewRows(self.rows, spec.groups, fit.try_out), random)
        self.quantities = self._quantities(forecast.quantities, spec.derived, random)
        count = sum(each.value.size for each in self.quantities)
        if not 0 < count <= (most := min(limits.max_columns, limits.max_elements // fit.stored.chains)):
            field = "derived" if spec.predict is None else "predict"
            raise refuse(
                (field,), f"That makes {count:,} columns, and a job like this has from 1 to {most:,}."
            )
        check_work([each.value for each in self.quantities], ("derived",), limits)
        self.columns, self.discrete = columns_for(self.quantities, fit.target.origin, spec.derived)
        self.chains, self.length = fit.stored.chains, fit.stored.draws
        self.settings = {"notes": [_new_groups(*each) for each in forecast.new_levels.items()]}

    def _quantities(
        self, predicted: list[Quantity], derived: Mapping[str, str], random: Random
    ) -> list[Quantity]:
        fit = self._fit
        taken = {name: each for name, each in fit.quantities.items() if name in fit.kept}
        taken |= {each.name: each for each in predicted}
        found = lower_quantities(
            self._offering(derived), taken.values(), derived, random, fit.observations.limits
        )
        return [*predicted, *(found[name] for name in derived)]

    def _offering(self, derived: Mapping[str, str]) -> Target:
        """With the quantities that were not stored and, where they are asked for, `log_lik` and `y_rep`."""
        fit, offered = self._fit, dict(self._fit.quantities)
        asked = {
            x for text in derived.values() for x in re.findall(r"\w+", text) if x not in fit.target.names
        }
        if "log_lik" in asked - offered.keys():
            nodes = [each.node for each in fit.log_likelihoods]
            offered["log_lik"] = Quantity("log_lik", flat(nodes) if len(nodes) > 1 else nodes[0])
        if any(name.endswith("_rep") for name in asked - offered.keys() - derived.keys()):
            offered = {f"{x.name}_rep": Quantity("", x.node) for x in fit.replicates} | offered
        values = {name: each.value for name, each in offered.items()}
        meanings = {name: Meaning(axes=each.axes) for name, each in offered.items()}
        return replace(fit.target, names=Names(fit.target.names).plus(values, meanings=meanings))

    @cached_property
    def _evaluation(self) -> Evaluation:
        return Evaluation(self._fit, flat([each.value for each in self.quantities]), self.seed)

    def steps(self, chains: range, first: int, state: bytes = b"") -> Iterator[Array]:
        stride = self._evaluation.stride(len(chains))
        for start in range(first, self.length, stride):
            yield self._evaluation(chains, range(start, min(start + stride, self.length)))

    def fit(self, stored: Stored) -> Fit:
        """For going on from the draws that it gave."""
        return self._fit.plus(self.quantities, stored)


def check_slice(
    columns: Sequence[str],
    shape: tuple[int, int],
    read: Reader,
    state: bytes | None,
    *,
    seconds: float,
    trusted: bool,
) -> bytes | Summary:
    """`shape` is the chains and draws. New columns can't pass unless the fit did, and so is `trusted`."""
    summary = diagnostics.check_slice(Evidence(columns, (), 0, *shape), read, state, seconds=seconds)
    if not (trusted or isinstance(summary, bytes)):
        summary["findings"], summary["passed"] = [DOUBTFUL_FIT, *summary["findings"]], False
    return summary


def _digest(derived: Mapping[str, str], rows: Mapping[str, Array | Column], depth: int) -> str:
    """Different requests get independent random numbers, so that their columns can be combined."""
    digest = hashlib.blake2b(repr((derived, depth)).encode())
    for each in rows.values():
        values, levels = (each.values, each.levels) if isinstance(each, Column) else (each, ())
        digest.update(repr(levels).encode() + np.nan_to_num(values).tobytes())
    return digest.hexdigest()


def _new_groups(column: str, levels: list[str]) -> str:
    shown = ", ".join(repr(level[:60]) for level in levels[:_SHOWN_LEVELS])
    more = f" and {len(levels) - _SHOWN_LEVELS:,} more" * (len(levels) > _SHOWN_LEVELS)
    return f"New levels of {column}, which the fit has not seen: {shown}{more}."
