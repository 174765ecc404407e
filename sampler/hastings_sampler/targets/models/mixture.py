"""A mixture of normal distributions."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from hastings_sampler.density.target import Target
from hastings_sampler.fields import Whole
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.models.base import (
    PARAMS,
    ReadyMade,
    prior_statements,
    read_vector,
    shown,
    spread,
    write,
)


class NormalMixture(ReadyMade):
    """Each y has the density sum(weight * normal_pdf(y, mu, sigma)), with mu in increasing order."""

    y: Any = Field(description="The observations, or a column's name.")
    components: Whole = Field(2, ge=2, le=100, description="How many normals.")
    priors: dict[str, str] = Field({}, description="Distributions for `weight`, `mu` and `sigma`.")
    example: ClassVar = {
        "y": [0.8, 1.1, 1.4, 0.6, 1.0, 1.2, 0.9, 4.2, 5.1, 4.7, 5.6, 4.9, 5.3, 4.4, 5.0, 5.8]
    }

    def build(self, table: Table | None, limits: Limits) -> Target:
        y = read_vector(self.y, table, (*PARAMS, "y"))
        sd = spread(y, (*PARAMS, "y"), "y")
        shape = [self.components]
        variables: list[dict[str, Any]] = [
            {"name": "weight", "shape": shape, "type": "simplex"},
            {"name": "mu", "shape": shape, "type": "ordered"},
            {"name": "sigma", "shape": shape, "lower": 0},
        ]
        # With no mass far below the data's resolution, a component can't collapse onto repeated values.
        resolution = shown(np.clip(np.diff(np.unique(y)).min(), sd / 100, sd / 4))
        defaults = {
            "weight": f"dirichlet(2 * ones({self.components}))",
            "mu": f"normal({float(y.mean())!r}, {shown(2.5 * sd)})",
            "sigma": f"inverse_gamma(1, {resolution}); half_normal({shown(sd)})",
        }
        lines = [
            *prior_statements(defaults, self.priors, variables, limits),
            "parts = log(weight) + normal_logpdf(y[:, None], mu, sigma)",
            "log_likelihood = logsumexp(parts, axis=1)",
            "target += log_likelihood",
        ]
        target = write(variables, {"y": y}, lines, limits)
        return replace(target, settings={"priors": defaults | self.priors, **target.settings})
