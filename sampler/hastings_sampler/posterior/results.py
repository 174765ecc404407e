"""What a result in this process offers. Methods load what they need, so that `sample()` starts soon."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from hastings_sampler.caching import cached_property
from hastings_sampler.diagnostics import Finding, Summary
from hastings_sampler.diagnostics.records import read_from
from hastings_sampler.errors import refuse
from hastings_sampler.graph import Array
from hastings_sampler.posterior.records import Comparison, Loo, Predictions, PredictiveCheck
from hastings_sampler.spec import parse_derivation
from hastings_sampler.threads import one_blas_thread

if TYPE_CHECKING:
    from hastings_sampler.observations import Observed
    from hastings_sampler.posterior.derivation import NewColumns
    from hastings_sampler.posterior.fit import Fit


class Fitted(ABC):
    """`samples` is (chain, draw, column). Each method raises SpecError if the target doesn't serve it."""

    samples: Array
    log_density: Array
    columns: list[str]
    if TYPE_CHECKING:
        summary: cached_property[Summary]
        fit: cached_property["Fit"]

    @abstractmethod
    def prior(self) -> "Fitted":
        """Draws of the target's prior."""

    @property
    def passed(self) -> bool:
        return self.summary["passed"]

    @property
    def findings(self) -> list[Finding]:
        return self.summary["findings"]

    def summarise(self, interval: float) -> Summary:
        """The summary, with the `lower` and `upper` ends of a central interval in each column."""
        from hastings_sampler.posterior.intervals import with_intervals

        return with_intervals(
            self.summary, self.columns, partial(read_from, self.samples), len(self.samples), interval
        )

    @one_blas_thread()
    def derive(self, derived: Mapping[str, str] | None = None, **fields: Any) -> "DerivedResult":
        """New columns for these draws. `fields` are `predict`, as columns or a frame, `groups` and `seed`."""
        from hastings_sampler.posterior.derivation import NewColumns

        return DerivedResult(
            self, NewColumns(self._drawn(), parse_derivation({"derived": derived, **fields}))
        )

    @one_blas_thread()
    def loo(self) -> Loo:
        from hastings_sampler.posterior.loo import CrossValidation, relative_efficiency, report

        work = CrossValidation(self._drawn(), relative_efficiency(self.summary, len(self.samples)))
        return report(work.table(), work.settings, trusted=self.passed)

    @one_blas_thread()
    def ppc(self, *, prior: bool = False) -> PredictiveCheck:
        """A posterior predictive check, or a prior one."""
        from hastings_sampler.posterior.checks import Replication, report

        source = self.prior() if prior else self
        work = Replication(source._drawn())
        return report(work.table(), work.settings, trusted=source.passed)

    def log_likelihood(self) -> dict[str, Array]:
        """(chain, draw, ...) by the name of the data."""
        return self._arrays(self._drawn().log_likelihoods)

    def posterior_predictive(self) -> dict[str, Array]:
        """Replicates of the data, as (chain, draw, ...) by name."""
        return self._arrays(self._drawn().replicates)

    def _drawn(self) -> "Fit":
        if not self.samples.shape[1]:
            raise refuse(("draws",), "There are no draws to compute from.")
        return self.fit

    def _arrays(self, observed: Sequence["Observed"]) -> dict[str, Array]:
        from hastings_sampler.posterior.fit import Evaluation, flat

        shape = self.samples.shape[:2]
        values = {x.name: Evaluation(self.fit, flat([x.node]))(*map(range, shape)) for x in observed}
        return {x.name: np.array(values[x.name]).reshape(shape + x.node.shape) for x in observed}


class DerivedResult(Fitted):
    """Only the new columns, draw for draw."""

    def __init__(self, parent: Fitted, new: "NewColumns") -> None:
        self.parent, self._new, self.log_density = parent, new, parent.log_density
        self.samples, self.columns, self.discrete = new.table(), list(new.columns), new.discrete
        self.seed, self.notes = new.seed, new.settings["notes"]

    @cached_property
    def fit(self) -> "Fit":
        from hastings_sampler.posterior.fit import Stored

        return self._new.fit(Stored.in_memory(self.columns, self.samples))

    @cached_property
    @one_blas_thread()
    def summary(self) -> Summary:
        from hastings_sampler.posterior.derivation import check_slice

        def read(columns: Sequence[int], draws: range) -> Array:
            if columns[0] == len(self.columns):
                return self.log_density[:, draws.start : draws.stop, None]
            return read_from(self.samples, columns, draws)

        shape, trusted = self.log_density.shape, self.parent.passed
        return cast(
            Summary,
            check_slice(self.columns, shape, read, None, seconds=math.inf, trusted=trusted),
        )

    def prior(self) -> Fitted:
        return self.parent.prior()

    def predictions(self, interval: float = 0.9) -> Predictions:
        """The new rows, each with its predictions."""
        from hastings_sampler.posterior.predictions import beside_rows

        read = partial(read_from, self.samples)
        return beside_rows(self._new.rows, self.summary, read, len(self.samples), interval, slice(None))


def compare(results: Mapping[str, Any] | Sequence[Any]) -> Comparison:
    """Ranks results, or a client's jobs, by LOO. Raises SpecError unless they have the same observations."""
    from hastings_sampler.posterior.comparison import rank

    named = results.items() if isinstance(results, Mapping) else enumerate(results)
    return rank({str(name): result.loo() for name, result in named})
