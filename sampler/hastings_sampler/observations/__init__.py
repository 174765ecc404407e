"""What a target says of its observations: their likelihood, their replicates, and those of new rows."""

from hastings_sampler.density.target import Target
from hastings_sampler.limits import Limits
from hastings_sampler.observations.base import Observations, Observed
from hastings_sampler.observations.forecasts import OfModel
from hastings_sampler.observations.forms import OfFormula, OfStan
from hastings_sampler.table import Table
from hastings_sampler.targets.spec import TargetSpec

__all__ = ["Observations", "Observed", "observations_of"]


def observations_of(target: Target, spec: TargetSpec, table: Table | None, limits: Limits) -> Observations:
    """For the target that was built from this spec and table."""
    form = Observations
    if "family" in target.settings:
        form = OfFormula
    elif spec.stan is not None:
        form = OfStan
    elif spec.model is not None or "model" in target.settings:
        form = OfModel
    return form(target, spec, table, limits)
