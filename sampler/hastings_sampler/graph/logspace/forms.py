"""Each node as a factor times an exponential."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import (
    equal,
    is_constant,
    is_converted_condition,
    is_nan,
    is_whole,
    where,
)
from hastings_sampler.graph.exponential import horner
from hastings_sampler.graph.functions.gamma import lgamma
from hastings_sampler.graph.functions.logistic import log1p, logaddexp, softplus
from hastings_sampler.graph.functions.normal import normal_logcdf
from hastings_sampler.graph.linear_algebra import log_abs_det, logdet
from hastings_sampler.graph.logspace.memo import Memo, memoised, mover
from hastings_sampler.graph.logspace.polynomials import Polynomial
from hastings_sampler.graph.logspace.risks import (
    FRAGILE,
    GATED,
    MOVES,
    SMALL,
    excess,
    is_given,
    moved_operands,
)
from hastings_sampler.graph.logspace.scaled import (
    MOST_FACTORS,
    Scaled,
    bare,
    choose,
    combine,
    is_never,
    snapped_sum,
)
from hastings_sampler.graph.node import ONE, TRUE, ZERO, Node, constant
from hastings_sampler.graph.traverse import rebuild

# Within this of 0, short series give log1p(x) / x and expm1(x) / x to rounding.
CLOSE = 2.0**-6
_LOG1P = [(-1) ** k / (k + 1) for k in range(9)]
_MULTIPLYING = ("multiply", "divide", "negative", "absolute", "sqrt")


class Split(NamedTuple):
    """A round number, such as 0 or 1, and the tail that is added to it."""

    base: Node
    tail: Scaled


class ScaledForms(Memo, ABC):
    @abstractmethod
    def split(self, x: Node, /) -> Split: ...

    @abstractmethod
    def polynomial(self, x: Node, /) -> Polynomial: ...

    def log(self, x: Node) -> Node:
        inner = self.risks.meaning(x)
        if inner.op == "det":
            return logdet(inner.args[0])
        if inner.op == "add" and not self.risks.cancels(inner):
            a, b = sorted(map(self.scaled, inner.args), key=lambda each: each.is_plain)
            if a.factor is b.factor is ONE and a.live is b.live is TRUE:
                return softplus(a.exponent) if b.is_plain else logaddexp(a.exponent, b.exponent)
        return self.scaled(x).log()

    @memoised
    def scaled(self, x: Node) -> Scaled:
        if is_converted_condition(x):
            return Scaled(live=x.args[0])
        if is_given(x):
            return self._known(x)
        cheap = not x.shape and not x.loops
        if not self.risks(x) & (FRAGILE | GATED) and not (cheap and x.op in _MULTIPLYING):
            return Scaled.of(x)
        if x.op in MOVES:
            return combine(self._mover(x), [self.scaled(each) for each in moved_operands(x)])
        if x.op in ("bound", "result"):
            factor, exponent = self._looped(x, lambda each: self.scaled(each).stored(), 2)
            return Scaled(factor, exponent, degree=MOST_FACTORS)
        if self.risks.cancels(x):
            return self._mirrored(x) or self.tails.total(self.polynomial(x))
        return self._arithmetic(x, cheap) or self._function(x)

    def _mirrored(self, x: Node) -> Scaled | None:
        """1 - F(u) is F(-u)."""
        one, other = x.args[0], self.risks.meaning(x.args[1])
        if x.op == "add":
            other = self.risks.meaning(other.args[0]) if other.op == "negative" else ZERO
        if not is_constant(one, 1) or other.op not in ("inv_logit", "normal_cdf", "probability"):
            return None
        return self._function(other, mirrored=True)

    def _known(self, x: Node) -> Scaled:
        plain = Scaled.of(x).normalised() if self.risks(x) & SMALL else Scaled.of(x)
        return plain * Scaled(live=TRUE & ~equal(x, 0.0))

    def _arithmetic(self, x: Node, cheap: bool) -> Scaled | None:
        if x.op not in (*_MULTIPLYING, "add", "subtract"):
            return None
        a, *rest = (self.scaled(arg) for arg in x.args)
        if x.op == "sqrt" and cheap:
            return a ** constant(0.5)
        if not rest:
            return -a if x.op == "negative" else abs(a) if x.op == "absolute" else a.sqrt()
        b = rest[0]
        if x.op in ("add", "subtract"):
            return a.plus(b) if x.op == "add" else a.plus(-b, snapped_sum)
        # Scalars can afford their logs, and then hold any value that floats do.
        if cheap and a.factor.value is None and b.factor.value is None:
            a, b = a.normalised(), b.normalised()
        return a * b if x.op == "multiply" else a / b

    def _function(self, x: Node, *, mirrored: bool = False) -> Scaled:
        u = -x.args[0] if mirrored else x.args[0]
        match x.op:
            case "exp" | "probability":
                return Scaled(exponent=bare(x.args[mirrored]))
            case "det":
                return Scaled(where(is_nan(logdet(u)), -1.0, 1.0), log_abs_det(u))
            case "tgamma":
                u = bare(u)
                return Scaled(where(u > 0.0, 1.0, bare(x)), where(u > 0.0, lgamma(u), 0.0), degree=1)
            case "inv_logit":
                return Scaled(exponent=-softplus(-bare(u)))
            case "normal_cdf":
                return Scaled(exponent=normal_logcdf(bare(u)))
            case "real_power" | "known_power":
                return self._power(u, bare(x.args[1]))
            case "log":
                return self._logarithm(x)
            case "sum":
                return self.scaled(u).total(u.shape, x.attr)
            case "prod":
                return self.scaled(u).product(u.shape, x.attr)
            case "max" | "min" if not (each := self.scaled(u)).degree and each.factor is ONE:
                return Scaled(exponent=rebuild(x, [arrays.broadcast(each.log(), u.shape)]))
            case "cumsum":
                values, top = self.scaled(u).on_one_scale(u.shape, [0])
                return Scaled(rebuild(x, [values]), top, degree=2)
            case "matmul":
                (a, rows), (b, columns) = (
                    self.scaled(arg).on_one_scale(arg.shape, [axis])
                    for arg, axis in zip(x.args, (u.ndim - 1, 0), strict=True)
                )
                rows = rows[:, 0] if rows.shape and x.args[1].ndim == 1 else rows
                return Scaled(a @ b, rows + (columns[0] if columns.shape else columns), degree=MOST_FACTORS)
        return Scaled.of(x)

    def _power(self, base: Node, y: Node) -> Scaled:
        """A vast power of 1 - p needs the digits of a tiny p."""
        if self.risks(base) & FRAGILE or (shift := excess(base)) is None:
            return self.scaled(base) ** y
        if is_never(is_whole(y)):
            return Scaled(exponent=log1p(shift)) ** y
        return Scaled(where(base < 0.0, -1.0, 1.0), log1p(where(base < 0.0, -2.0 - shift, shift))) ** y

    def _logarithm(self, x: Node) -> Scaled:
        """Near 1, a log is about the distance from it."""
        inner = self.risks.meaning(x.args[0])
        if inner.op == "exp":
            return self.scaled(inner.args[0])
        self.logs.add(x)
        base, tail = self.split(inner)
        close = equal(base, 1.0) & (abs(tail.value()) < CLOSE)
        return choose(close, tail * Scaled.of(horner(tail.value(), _LOG1P)), Scaled.of(x))

    def _mover(self, x: Node) -> Callable[[Sequence[Node]], Node]:
        if x.op not in ("maximum", "minimum"):
            return mover(x)
        a, b = x.args if x.op == "minimum" else x.args[::-1]
        second = (self.scaled(b - a).sign() < 0.0) | is_nan(self.scaled(x.args[1]).log(of_magnitude=True))
        return lambda parts: where(second, parts[1], parts[0])
