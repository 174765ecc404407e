"""A univariate distribution cut to an interval, as `T[lower, upper]` writes it."""

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.base import Distribution
from hastings_sampler.distributions.parameters import ParameterError
from hastings_sampler.distributions.tails import Tails
from hastings_sampler.graph import Node, Operand

# A difference of tails loses digits below this log share. If the log density also changes by less than the
# second, Simpson's rule is exact to 1e-15.
_NARROW, _FLAT = -9.0, 1e-3


def log_mass(distribution: Distribution, lower: Node | None, upper: Node | None) -> Node:
    """log P(lower <= X <= upper), accurate in either tail and for narrow intervals."""
    if lower is None:
        return distribution.log_cdf(np.inf if upper is None else upper)
    start = graph.ceil(lower) - 1 if distribution.discrete else lower
    if upper is None:
        return distribution.log_ccdf(start)
    mass = distribution.between(start, upper)
    if distribution.discrete:
        return mass.log
    first, middle, last = (distribution.log_density(x) for x in (lower, 0.5 * (lower + upper), upper))
    rise, fall = first - middle, last - middle
    simpson = (
        middle + graph.log(upper - lower) + ((rise + fall) + 0.5 * (rise * rise + fall * fall)) * (1 / 6)
    )
    return graph.where((mass.share < _NARROW) & (abs(rise) + abs(fall) < _FLAT), simpson, mass.log)


class Truncated(Distribution):
    """The distribution given that lower <= X <= upper. A bound may be None, infinite or an array."""

    def __init__(self, whole: Distribution, lower: Node | float | None, upper: Node | float | None) -> None:
        self._whole, self.arguments, self.event = whole, whole.arguments, ()
        self._valid = list(whole._valid)
        vars(self).update(name=whole.name, discrete=whole.discrete, variable_type=whole.variable_type)
        self._lower, self._upper = (
            None if end is None else graph.convert(end, "real") for end in (lower, upper)
        )
        shapes = [end.shape for end in (self._lower, self._upper) if end is not None]
        try:
            self.batch = np.broadcast_shapes(whole.batch, *shapes)
        except ValueError:
            listed = " and ".join(str(list(shape)) for shape in shapes)
            message = f"Bounds of shape {listed} don't fit parameters of shape {list(whole.batch)}."
            raise ParameterError(message) from None
        self._log_mass = log_mass(whole, self._lower, self._upper)
        low, high = self.ends()
        self._require(
            graph.less_equal(low, high) if whole.discrete else graph.less(low, high),
            f"The bounds leave none of the values that {whole.name} can give.",
        )

    def _bounds(self) -> tuple[Operand, Operand]:
        low, high = self._whole.ends()
        if self._lower is not None:
            low = graph.maximum(low, graph.ceil(self._lower) if self.discrete else self._lower)
        if self._upper is not None:
            high = graph.minimum(high, graph.floor(self._upper) if self.discrete else self._upper)
        return low, high

    def _outside(self, x: Node) -> Node:
        outside = self._whole._outside(x)
        if self.variable_type == "angle":
            outside |= abs(x) > np.pi
        if self._lower is not None:
            outside |= x < self._lower
        return outside if self._upper is None else outside | (x > self._upper)

    def log_density(self, x: Operand) -> Node:
        """The mass is a term of its own, as it is often the same for all of x."""
        return super().log_density(x) - self._log_mass

    def _log_density(self, x: Node) -> Node:
        return self._whole._log_density(x)

    def _terms(self) -> int:
        return self._whole._terms()

    def _tails(self, x: Node) -> Tails:
        above = log_mass(self._whole, x + 1 if self.discrete else x, self._upper)
        return Tails.of_odds(log_mass(self._whole, self._lower, x) - above)
