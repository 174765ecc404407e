"""Numbers as `factor * exp(exponent)`, whose arithmetic neither underflows nor overflows.

The factor keeps the sign, and plain multipliers go into it, so a sum costs one `exp` and no logarithm.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import (
    Elementwise,
    add,
    equal,
    is_constant,
    is_whole,
    maximum,
    sqrt,
    stop_gradient,
    where,
)
from hastings_sampler.graph.exponential import exp_of_rounded, log
from hastings_sampler.graph.functions.logistic import difference, exp_of_rounded_negative
from hastings_sampler.graph.node import ONE, TRUE, ZERO, Node, Shape, data

# Plain numbers are taken to lie within 1e-60 and 1e60, so this many can be multiplied.
MOST_FACTORS = 4
# Past this exponent, a plain number is lost in the sum.
_DWARFING = 600.0

# These choose between ways to compute one value. `simplify` would leave alone all that feeds a comparison.
_by_sign = Elementwise(
    "by_sign",
    lambda x, a, b: np.asarray(np.where(x >= 0, a, b)),
    lambda y, x, a, b: (0, x >= 0.0, ~(x >= 0.0)),
    lambda x, a, b: where(x >= 0.0, a, b),
    cost=2,
)
_by_zero = Elementwise(
    "by_zero",
    lambda x, a, b: np.asarray(np.where(x == 0, a, b)),
    lambda y, x, a, b: (0, equal(x, 0.0), ~equal(x, 0.0)),
    lambda x, a, b: where(equal(x, 0.0), a, b),
    cost=2,
)
_gap = Elementwise(
    "gap", lambda a, b: np.where(a == b, 0.0, a - b), lambda y, a, b: (1, -1), difference, cost=3
)
step = Elementwise("step", lambda x: 1.0 * (x >= 0), None, lambda x: where(x >= 0.0, 1.0, 0.0), cost=2)

_ROUNDING = 16 * np.finfo(float).eps

# A sum in which terms that cancel to rounding, as weights that add up to 1 do, cancel exactly.
snapped_sum = Elementwise(
    "snapped_sum",
    lambda a, b: np.where(abs(a + b) < _ROUNDING * abs(a), 0.0, a + b),
    lambda y, a, b: (1, 1),
    lambda a, b: where(abs(a + b) < _ROUNDING * abs(a), 0.0, a + b),
    cost=4,
    shortcut=lambda a, b: ZERO if b is -a else None,
)


def by_sign(x: Node, otherwise: Node | float, if_negative: Node | float) -> Node:
    settled = x.value is not None or otherwise is if_negative
    return where(x >= 0.0, otherwise, if_negative) if settled else _by_sign(x, otherwise, if_negative)


def by_zero(x: Node, if_zero: Node | float, otherwise: Node | float) -> Node:
    return (
        where(equal(x, 0.0), if_zero, otherwise) if x.value is not None else _by_zero(x, if_zero, otherwise)
    )


def bare(x: Node) -> Node:
    """A known value without the record of how it was computed."""
    return x if x.origin is None or x.value is None else data(x.value)


@dataclass(frozen=True)
class Scaled:
    """Its parts broadcast to the number's shape. It is exactly 0 unless `live`, even if they are NaN."""

    factor: Node = ONE
    exponent: Node = ZERO
    live: Node = TRUE
    # How many plain numbers the factor is the product of. With none, it is 1 or -1.
    degree: int = 0

    @staticmethod
    def of(x: Node) -> "Scaled":
        return Scaled(bare(x), degree=0 if is_constant(x, 1) or is_constant(x, -1) else 1)

    @property
    def is_plain(self) -> bool:
        return self.exponent is ZERO

    def value(self) -> Node:
        product = self.factor if self.is_plain else self.factor * exp_of_rounded(self.exponent)
        if self.degree and not self.is_plain:
            product = by_sign(self.exponent - _DWARFING, by_zero(self.factor, 0.0, product), product)
        return where(self.live, product, 0.0)

    def log(self, *, of_magnitude: bool = False) -> Node:
        """NaN where it is negative, unless `of_magnitude`."""
        if self.degree:
            total = self.exponent + log(abs(self.factor) if of_magnitude else self.factor)
        else:
            total = self.exponent if of_magnitude else where(self.is_negative(), np.nan, self.exponent)
        return where(self.live, total, -np.inf)

    def is_negative(self) -> Node:
        return self.live & (self.factor < 0.0) & (self.exponent > -np.inf)

    def sign(self) -> Node:
        """A number that is negative, zero or positive with it."""
        return where(self.live & ~equal(self.exponent, -np.inf), self.factor, 0.0)

    def parts(self) -> tuple[Node, Node]:
        """The factor and the exponent, which is -inf at a zero, so that no zero sets the scale of a sum."""
        if self.is_plain:
            return where(self.live, self.factor, 0.0), ZERO
        exponent = by_zero(self.factor, -np.inf, self.exponent) if self.degree else self.exponent
        return where(self.live, self.factor, 1.0), where(self.live, exponent, -np.inf)

    def stored(self) -> tuple[Node, Node]:
        return where(self.live, self.factor, 0.0), where(self.live, self.exponent, 0.0)

    def normalised(self) -> "Scaled":
        if not self.degree:
            return self
        # The maximum keeps the infinite slope at 0 out of gradients.
        size, negative = log(maximum(abs(self.factor), 0.0)), self.factor < 0.0
        return Scaled(_signs(negative), self.exponent + size, self.live)

    def __neg__(self) -> "Scaled":
        return replace(self, factor=-self.factor)

    def __abs__(self) -> "Scaled":
        return replace(self, factor=abs(self.factor))

    def __mul__(self, other: "Scaled") -> "Scaled":
        a, b = _in_range(self, other)
        return Scaled(a.factor * b.factor, a.exponent + b.exponent, a.live & b.live, a.degree + b.degree)

    def __truediv__(self, other: "Scaled") -> "Scaled":
        a, b = _in_range(self, other)
        exponent = a.exponent - where(b.live, b.exponent, -np.inf)
        return Scaled(a.factor / b.factor, exponent, a.live, a.degree + b.degree)

    def plus(self, other: "Scaled", add: Elementwise = add) -> "Scaled":
        (a, high), (b, low) = self.parts(), other.parts()
        degree = max(self.degree, other.degree, 1)
        if high is low:
            return Scaled(add(a, b), high, degree=degree)
        if other.is_plain:
            return other.plus(self, add)
        if self.is_plain:
            apart = by_zero(a, 1.0, low - _DWARFING)
            return Scaled(by_sign(apart, b, add(a, other.value())), by_sign(apart, low, 0.0), degree=degree)
        gap = _gap(high, low)
        small = exp_of_rounded_negative(-abs(gap))
        total = add(by_sign(gap, a, b), by_sign(gap, b, a) * small)
        return Scaled(total, by_sign(gap, high, low), degree=degree)

    def __pow__(self, y: Node) -> "Scaled":
        whole = is_whole(y)
        if self.is_plain and self.live is TRUE and is_never(whole):
            sign, size = ONE, log(self.factor)
        else:
            unit = self.normalised()
            sign, size = unit.factor, unit.log(of_magnitude=True)
        at_zero = where(y > 0.0, -np.inf, where(y < 0.0, np.inf, 0.0 * y))
        exponent = where(equal(y, 0.0), 0.0, y * size)
        if y.value is None:
            exponent = where(equal(size, -np.inf), at_zero, y * size)
        negative = (sign < 0.0) & (size > -np.inf)
        odd = negative & ~is_whole(0.5 * y)
        return Scaled(_signs(odd & whole), where(negative & ~whole, np.nan, exponent))

    def sqrt(self) -> "Scaled":
        if not self.degree:
            return Scaled(ONE, where(self.is_negative(), np.nan, 0.5 * self.exponent), self.live)
        return replace(self, factor=sqrt(self.factor), exponent=0.5 * self.exponent)

    def on_one_scale(self, shape: Shape, axes: Sequence[int]) -> tuple[Node, Node]:
        """Plain values, and their exponent: the largest along these axes, which are kept with length 1."""
        factor, exponent = self.parts()
        if not exponent.shape:
            return arrays.broadcast(factor, shape), exponent
        kept = [1 if axis in axes else length for axis, length in enumerate(shape)]
        top = stop_gradient(arrays.max(arrays.broadcast(exponent, shape), axes))
        top = arrays.reshape(top, kept) if top.shape else top
        return arrays.broadcast(factor * exp_of_rounded_negative(_gap(exponent, top)), shape), top

    def total(self, shape: Shape, axes: Sequence[int]) -> "Scaled":
        values, top = self.on_one_scale(shape, axes)
        total = arrays.sum(values, axes)
        return Scaled(total, arrays.reshape(top, total.shape) if top.shape else top, degree=self.degree or 1)

    def product(self, shape: Shape, axes: Sequence[int]) -> "Scaled":
        unit = self.normalised()
        sign, exponent, live = (arrays.broadcast(x, shape) for x in (unit.factor, unit.exponent, unit.live))
        sign = ONE if unit.factor is ONE else arrays.prod(sign, axes)
        return Scaled(
            sign, arrays.sum(exponent, axes), TRUE if unit.live is TRUE else arrays.all_true(live, axes)
        )


def is_never(condition: Node) -> bool:
    return condition.value is not None and not condition.value.any()


def _signs(negative: Node) -> Node:
    return ONE if is_never(negative) else where(negative, -1.0, 1.0)


def _in_range(a: Scaled, b: Scaled) -> tuple[Scaled, Scaled]:
    too_many = a.degree and b.degree and a.degree + b.degree > MOST_FACTORS
    return (a.normalised(), b.normalised()) if too_many else (a, b)


def combine(move: Callable[[Sequence[Node]], Node], numbers: Sequence[Scaled]) -> Scaled:
    """The number whose elements `move` picks from these. A scalar part that they all share stays as it is."""

    def picked(parts: Sequence[Node]) -> Node:
        return parts[0] if len(set(parts)) == 1 and not parts[0].shape else move(parts)

    lives = [number.live for number in numbers]
    factor, exponent = picked([n.factor for n in numbers]), picked([n.exponent for n in numbers])
    return Scaled(factor, exponent, picked(lives), max(number.degree for number in numbers))


def choose(condition: Node, a: Scaled, b: Scaled) -> Scaled:
    return combine(lambda parts: either(condition, *parts), [a, b])


def either(condition: Node, a: Node, b: Node) -> Node:
    """`where`, which for conditions is written in logic, so that bounds can be read from it."""
    return condition & a | ~condition & b if a.kind == "boolean" else where(condition, a, b)
