"""From a target's spec to a `Target`, whichever form it takes."""

import time
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hastings_sampler import graph
from hastings_sampler.codegen import Occasional
from hastings_sampler.density.target import Target
from hastings_sampler.distributions import DISTRIBUTIONS
from hastings_sampler.errors import SamplingError, refuse, suggest
from hastings_sampler.fields import read_array
from hastings_sampler.graph import Array
from hastings_sampler.language.habits import distribution_for
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets import installed
from hastings_sampler.targets.models import MODELS, model_catalogue, model_target
from hastings_sampler.targets.named import named_catalogue, named_target
from hastings_sampler.targets.rows import prepared
from hastings_sampler.targets.spec import TargetSpec
from hastings_sampler.targets.written import written_target

# Elements in the largest array that `log_density_at` makes for a batch of points.
_BATCH_ELEMENTS = 1_000_000


def build_target(spec: TargetSpec, *, table: Table | None = None, limits: Limits = Limits()) -> Target:
    """`table` is the dataset that the spec names. Raises SpecError."""
    if spec.dataset is not None and table is None:
        raise refuse(("target", "dataset"), 'There is no table for this dataset. Give its numbers as "data".')
    if spec.formula is not None:
        from hastings_sampler.targets.formula import formula_target

        return formula_target(spec, table, limits)
    spec, table, settings = prepared(spec, table)
    target = _build(spec, table, limits)
    return replace(target, settings={**target.settings, **settings}) if settings else target


def _build(spec: TargetSpec, table: Table | None, limits: Limits) -> Target:
    if spec.function is not None:
        return installed.function_target(spec, table, limits)
    if spec.stan is not None:
        # Its tables of names take a while to load.
        from hastings_sampler.targets.stan import stan_target

        return stan_target(spec, table, limits)
    if spec.name is None:
        return written_target(spec, table, limits)
    if spec.name in MODELS:
        return model_target(spec.name, spec.params, table, limits)
    if spec.name in DISTRIBUTIONS:
        if spec.dataset is not None:
            raise refuse(("target", "dataset"), f"The distribution {spec.name} has no use for a dataset.")
        return named_target(spec.name, spec.params, limits)
    if spec.name in installed.entry_points():
        return build_target(installed.installed_spec(spec.name, spec.params), table=table, limits=limits)
    meant, known = distribution_for(spec.name), [*DISTRIBUTIONS, *MODELS, *installed.entry_points()]
    hint = f" Here that is {meant[0]!r}." if meant else suggest(spec.name, known)
    raise refuse(("target", "name"), f"There is no target {spec.name[:100]!r}.{hint}")


def catalogue() -> list[dict[str, Any]]:
    built_in = [*named_catalogue(), *model_catalogue()]
    return built_in + installed.installed_catalogue(hidden={entry["name"] for entry in built_in})


def log_density_at(target: Target, points: ArrayLike, *, seconds: float = np.inf) -> Array:
    """At each row of `points`. A negative `density` gives +inf. Raises TimeoutError after `seconds`."""
    rows = read_array(points, ("points",))
    if rows.shape != (0,) and rows.shape[1:] != (target.dimensions,):
        raise refuse(
            ("points",),
            f"The points have shape {list(rows.shape)}. Give a list of points, each a list of the "
            f"target's {target.dimensions} coordinates.",
        )
    density = target.log_density(graph.placeholder("point", (target.dimensions,)))
    largest = max((node.size for node in graph.ordered([density]) if node.varying), default=1)
    batch, deadline = max(_BATCH_ELEMENTS // largest, 1), time.monotonic() + seconds
    # A kernel is far quicker at long loops, but only the evaluator can be stopped.
    outputs, values = {"density": density}, np.empty(len(rows))
    quickest = Occasional(outputs) if seconds == np.inf else None
    for first in range(0, len(rows), batch):
        inputs = {"point": rows[first : first + batch]}
        try:
            left = deadline - time.monotonic()
            found = quickest(inputs) if quickest else graph.evaluate(outputs, inputs, seconds=left)
        except SamplingError as error:
            raise refuse(("target",), error.message) from error
        values[first : first + batch] = found["density"]
    return values
