"""The `gaussian`, `t` and `uniform` proposals."""

from abc import abstractmethod
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hastings_sampler import graph
from hastings_sampler.chains.fixed import Fixed, Independent, Walk, require_real_steps
from hastings_sampler.chains.proposal import Proposal
from hastings_sampler.chains.transition import Transition
from hastings_sampler.density.target import Target
from hastings_sampler.distributions.factor import Factor
from hastings_sampler.distributions.variates import chi_squared_ratio
from hastings_sampler.errors import refuse
from hastings_sampler.fields import Numbers
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.limits import Limits
from hastings_sampler.moves.base import setting
from hastings_sampler.moves.walks import shape_setting
from hastings_sampler.proposals.adaptive import Adaptive
from hastings_sampler.proposals.base import ProposalSpec


def _per_coordinate(values: Array, field: str, dimensions: int) -> Node:
    if values.shape not in ((), (1,), (dimensions,)):
        raise refuse(
            ("proposal", field),
            f"'{field}' has shape {list(values.shape)}. Give one number, or one for each of the target's "
            f"{dimensions} coordinates."
            + (" A matrix goes in 'covariance'." * (field == "scale" and values.ndim == 2)),
        )
    return graph.data(values.reshape(()) if values.size == 1 else values)


def _widths(values: Array, field: str, dimensions: int) -> Node:
    widths = _per_coordinate(values, field, dimensions)
    if not (values > 0).all():
        raise refuse(("proposal", field), f"'{field}' must be greater than 0, not {values.min():g}.")
    return widths


class _EllipticalSpec(ProposalSpec):
    """Standard noise, the same in every direction, shaped and then added to the state or to a center."""

    kind: str
    scale: Numbers = Field(None, description="Multiplies the noise: one number, or one for each coordinate.")
    covariance: Numbers = Field(None, description="A matrix that shapes the noise, instead of `scale`.")
    center: Numbers = Field(None, description="Draw about this point, not about the current one.")
    adapt: bool = Field(
        False, description="Learn the covariance, and the center if there is one, in burn-in."
    )

    @model_validator(mode="after")
    def _one_spread(self) -> Self:
        if self.scale is not None and self.covariance is not None:
            raise ValueError("Give 'scale' or 'covariance', not both.")
        if self.scale is None and self.covariance is None and not self.adapt:
            raise ValueError("Give 'scale' or 'covariance', or set 'adapt' to true to have one found.")
        return self

    @abstractmethod
    def _noise(self, random: Random, dimensions: int) -> Node: ...

    @abstractmethod
    def _log_density(self, noise: Node) -> Node:
        """Up to a constant."""

    def build(self, target: Target, limits: Limits) -> Proposal:
        require_real_steps(target, self.kind)
        size = target.dimensions
        center = None if self.center is None else _per_coordinate(self.center, "center", size)
        if not self.adapt:
            return Fixed(self._transition(target, self._factor(size), center))
        final = self._transition(
            target, shape_setting(size), None if center is None else setting("center", (size,))
        )
        return Adaptive(final, self._noise, self._hint(size))

    def _hint(self, dimensions: int) -> Array | None:
        if self.scale is None and self.covariance is None:
            return None
        root = self._factor(dimensions).root
        return np.array((root if root.shape else graph.broadcast(root, (dimensions,))).value)

    def _factor(self, dimensions: int) -> Factor:
        if self.covariance is None:
            return Factor(_widths(self.scale, "scale", dimensions))
        loc, square = ("proposal", "covariance"), (dimensions, dimensions)
        if self.covariance.shape != square and not self.covariance.size == dimensions == 1:
            raise refuse(
                loc,
                f"The covariance has shape {list(self.covariance.shape)}; the target needs {list(square)}.",
            )
        try:
            return Factor.of(graph.data(self.covariance.reshape(square)))
        except ValueError as error:
            raise refuse(loc, f"The covariance {error}.") from None

    def _transition(self, target: Target, factor: Factor, center: Node | None) -> Transition:
        if center is None:
            return Walk(target, lambda random: factor.color(self._noise(random, target.dimensions)))

        def propose(random: Random) -> tuple[Node, Node]:
            noise = self._noise(random, target.dimensions)
            return center + factor.color(noise), self._log_density(noise)

        return Independent(target, propose, lambda x: self._log_density(factor.whiten(x - center)), center)


class GaussianSpec(_EllipticalSpec):
    """A normal random walk or, with `center`, independent candidates. `scale` is a standard deviation."""

    kind: Literal["gaussian"]
    example: ClassVar = {
        "target": {"name": "gamma", "params": {"shape": 3, "rate": 2}},
        "proposal": {"kind": "gaussian", "scale": 2},
        "draws": 2000,
    }

    def _noise(self, random: Random, dimensions: int) -> Node:
        return random.normal((dimensions,))

    def _log_density(self, noise: Node) -> Node:
        return -0.5 * graph.sum(noise * noise)


class TSpec(_EllipticalSpec):
    """Multivariate t noise, whose heavy tails make it the safer choice with `center`."""

    kind: Literal["t"]
    df: float = Field(gt=0, description="The degrees of freedom.")
    example: ClassVar = {
        "target": {"name": "multivariate_normal", "params": {"mean": [1, 2], "covariance": [[2, 1], [1, 2]]}},
        "proposal": {"kind": "t", "df": 4, "center": [1, 2], "scale": 1.5},
        "draws": 2000,
    }

    def _noise(self, random: Random, dimensions: int) -> Node:
        return random.normal((dimensions,)) * graph.sqrt(chi_squared_ratio(random, graph.data(self.df)))

    def _log_density(self, noise: Node) -> Node:
        df = graph.data(self.df)
        return -0.5 * (df + graph.data(noise.size)) * graph.log1p(graph.sum(noise * noise) * (1 / df))


class UniformSpec(ProposalSpec):
    """A random walk whose steps are uniform on a box."""

    kind: Literal["uniform"]
    half_width: Numbers = Field(description="The longest step: one number, or one for each coordinate.")
    example: ClassVar = {
        "target": {"name": "normal"},
        "proposal": {"kind": "uniform", "half_width": 3},
        "draws": 2000,
    }

    def build(self, target: Target, limits: Limits) -> Proposal:
        require_real_steps(target, self.kind)
        width = 2 * _widths(self.half_width, "half_width", target.dimensions)
        return Fixed(Walk(target, lambda random: width * (random.uniform((target.dimensions,)) - 0.5)))
