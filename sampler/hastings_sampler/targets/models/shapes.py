"""Two shapes that are known for being hard to sample."""

from typing import ClassVar

from pydantic import Field

from hastings_sampler.density.target import Target
from hastings_sampler.fields import Whole
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table
from hastings_sampler.targets.models.base import ReadyMade, write


class Banana(ReadyMade):
    """x[0] ~ normal(0, scale); x[1] ~ normal(curvature * (scale^2 - x[0]^2), 1); x[2:] ~ normal(0, 1)"""

    dimensions: Whole = Field(2, ge=2, description="The length of x.")
    curvature: float = Field(0.03, description="How sharply it bends.")
    scale: float = Field(10, gt=0, description="The standard deviation of x[0].")
    example: ClassVar = {"curvature": 0.03}

    def build(self, table: Table | None, limits: Limits) -> Target:
        data = {"curvature": self.curvature, "scale": self.scale}
        lines = [
            "x[0] ~ normal(0, scale)",
            "x[1] ~ normal(curvature * (scale^2 - x[0]^2), 1)",
            "x[2:] ~ normal(0, 1)",
        ]
        return write([{"name": "x", "shape": [self.dimensions]}], data, lines, limits)


class Funnel(ReadyMade):
    """v ~ normal(0, scale); z ~ normal(0, exp(v / 2))"""

    dimensions: Whole = Field(10, ge=2, description="One for v, and the rest for z.")
    scale: float = Field(3, gt=0, description="The standard deviation of v.")
    example: ClassVar = {"dimensions": 3, "scale": 1}

    def build(self, table: Table | None, limits: Limits) -> Target:
        variables: list[dict[str, object]] = [{"name": "v"}, {"name": "z", "shape": [self.dimensions - 1]}]
        lines = ["v ~ normal(0, scale)", "z ~ normal(0, exp(v / 2))"]
        return write(variables, {"scale": self.scale}, lines, limits)
