"""Each node as a round number plus a scaled tail, and differences as polynomials in such tails.

The normal distribution function is 0 + Phi(x) below 0, and 1 - Phi(-x) above. In a difference the round
numbers cancel exactly, and leave the tails with all their digits.
"""

import math

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import (
    is_constant,
    where,
)
from hastings_sampler.graph.exponential import exp_of_rounded, horner, log
from hastings_sampler.graph.functions.logistic import inv_logit
from hastings_sampler.graph.functions.normal import normal_cdf, scaled_tail
from hastings_sampler.graph.logspace.forms import CLOSE, ScaledForms, Split
from hastings_sampler.graph.logspace.memo import memoised
from hastings_sampler.graph.logspace.polynomials import Polynomial
from hastings_sampler.graph.logspace.risks import (
    FRAGILE,
    GATED,
    MOVES,
    NEAR,
    POWERS,
    SHIFTED,
    SMALL,
    SOURCES,
    excess,
    is_given,
    moved_operands,
    summands,
)
from hastings_sampler.graph.logspace.scaled import MOST_FACTORS, Scaled, bare, by_sign, choose, combine, step
from hastings_sampler.graph.node import ONE, TRUE, ZERO, Node, constant

_EXPM1 = [1 / math.factorial(k + 1) for k in range(7)]
# A factor with more terms than this is split afresh, so that products don't grow without bound.
_MOST_TERMS = 6


class Forms(ScaledForms):
    @memoised
    def polynomial(self, x: Node) -> Polynomial:
        if is_given(x) and not self.risks(x) & SMALL:
            return {(): x}
        if not self.risks(x) & (NEAR | SHIFTED):
            return self.tails.of(ZERO, self.scaled(x) if self.risks(x) & (FRAGILE | GATED) else Scaled.of(x))
        match x.op:
            case "add" | "subtract" if not self._is_shifted(x):
                return self.tails.add(*(self._short(arg, 2) for arg in x.args), subtract=x.op == "subtract")
            case "negative":
                return self.tails.add({}, self.polynomial(x.args[0]), subtract=True)
            case "multiply":
                return self._product(*x.args)
            case "divide" if (parts := self._quotient(x)) is not None:
                return self._product(*parts)
            case "sum":
                return self.tails.sum(self.polynomial(x.args[0]), x.args[0].shape, x.attr)
        return self.tails.of(*self.split(x))

    def _is_shifted(self, x: Node) -> bool:
        """Whether it is 1 plus a plain number."""
        return (y := excess(x)) is not None and not self.risks(y) & (NEAR | SHIFTED | FRAGILE | GATED)

    def _product(self, a: Node, b: Node) -> Polynomial:
        """Two sums are not multiplied out: if each cancels, as a residual does, no digit is left."""
        both = self.is_sum(a) and self.is_sum(b)
        return self.tails.multiply(self._short(a), self.tails.of(*self.split(b)) if both else self._short(b))

    @memoised
    def is_sum(self, x: Node) -> bool:
        """Whether its polynomial's terms may cancel. Those of 1 - F(u) can't."""
        if not self.risks(x) & (NEAR | SHIFTED) or self._is_shifted(x):
            return False
        if x.op in ("multiply", "divide", "negative"):
            return any(map(self.is_sum, x.args))
        y = excess(x)
        return x.op in ("add", "subtract", "sum") and (y is None or (-y).op not in SOURCES)

    def _short(self, x: Node, room: int = 1) -> Polynomial:
        whole = self.polynomial(x)
        return whole if len(whole) <= room * _MOST_TERMS else self.tails.of(*self.split(x))

    def _quotient(self, x: Node) -> tuple[Node, Node] | None:
        """Two factors of it, unless it may be near 1 only as a whole."""
        top, bottom = x.args
        terms, first = summands(bottom), self.risks.meaning(top)
        if top in terms or is_constant(top, 1):
            return None
        for share, rest in (first.args, first.args[::-1]) if first.op == "multiply" else ():
            if share in terms:
                return rest, share / bottom
        return None if self.risks(top) & FRAGILE and self.risks(bottom) & FRAGILE else (top, 1.0 / bottom)

    @memoised
    def split(self, x: Node) -> Split:
        if is_given(x) and not self.risks(x) & SMALL:
            return Split(x, Scaled.of(ZERO))
        if not self.risks(x) & (NEAR | SHIFTED):
            return Split(ZERO, self.scaled(x) if self.risks(x) & (FRAGILE | GATED) else Scaled.of(x))
        if x.op in MOVES:
            move, parts = self._mover(x), [self.split(each) for each in moved_operands(x)]
            return Split(move([part.base for part in parts]), combine(move, [part.tail for part in parts]))
        if x.op in ("bound", "result"):
            base, factor, exponent = self._looped(
                x, lambda each: (self.split(each).base, *self.split(each).tail.stored()), 3
            )
            return Split(base, Scaled(factor, exponent, degree=MOST_FACTORS))
        if self._is_shifted(x) and (y := excess(x)) is not None:
            return _near_one(Scaled.of(y), Scaled.of(x))
        return self._sigmoid(x) or self._exponential(x) or self._by_complement(x)

    def _sigmoid(self, x: Node) -> Split | None:
        u = bare(x.args[0])
        match x.op:
            case "inv_logit":
                return _nearer(u, 1.0 / (1.0 + exp_of_rounded(-abs(u))), -abs(u))
            case "normal_cdf":
                return _nearer(u, scaled_tail(abs(u)), -0.5 * (u * u))
            case "probability":
                gap = u - bare(x.args[1])
                return _nearer(gap, ONE, by_sign(gap, bare(x.args[1]), u))
            case "erf" | "tanh":
                base, tail = self.split(normal_cdf(math.sqrt(2) * u) if x.op == "erf" else inv_logit(2.0 * u))
                close, doubled = abs(u) < CLOSE, tail * Scaled.of(constant(2.0))
                return Split(where(close, 0.0, 2.0 * base - 1.0), choose(close, Scaled.of(x), doubled))
            case "divide" if x.args[0] in (terms := summands(x.args[1])) and len(terms) == 2:
                a, b = (self.scaled(each) for each in (x.args[0], terms[terms[0] is x.args[0]]))
                if a.factor is b.factor is ONE and a.live is b.live is TRUE:
                    return self.split(inv_logit(a.exponent - b.exponent))
        return None

    def _exponential(self, x: Node) -> Split | None:
        """Near 1, a value is 1 plus about its log."""
        u = x.args[0]
        if x.op in (*POWERS, "sqrt"):
            u = (x.args[1] if x.op in POWERS else 0.5) * self._log_node(u)
        elif x.op == "prod":
            u = arrays.sum(self._log_node(u), x.attr)
        elif x.op != "exp":
            return None
        close = abs(bare(u)) < CLOSE
        tail = (self.scaled(u) if self.risks(u) & FRAGILE else Scaled.of(u)) * Scaled.of(
            horner(bare(u), _EXPM1)
        )
        return Split(where(close, 1.0, 0.0), choose(close, tail, self.scaled(x)))

    def _log_node(self, x: Node) -> Node:
        self.logs.add(node := log(x))
        return node

    def _by_complement(self, x: Node) -> Split:
        if x.op == "divide" and self._quotient(x) is None:
            top, bottom = x.args
            whole = self.scaled(x)
            gap = self.tails.total(self.tails.add(self._short(top), self._short(bottom), subtract=True))
            gap /= self.scaled(bottom)
        elif x.op in ("add", "subtract", "negative", "multiply", "divide", "sum"):
            terms = self.polynomial(x)
            if len(terms) <= 1 + (() in terms) and x.op != "sum" and not self.is_sum(x):
                return Split(terms.get((), ZERO), self.tails.total({k: v for k, v in terms.items() if k}))
            whole = self.tails.total(terms)
            unit = 2.0 * step(whole.factor) - 1.0
            return _near_one(self.tails.total(self.tails.add(terms, {(): -unit})), whole, unit)
        else:
            return Split(ZERO, self.scaled(x))
        return _near_one(gap, whole)


def _near_one(gap: Scaled, whole: Scaled, unit: Node = ONE) -> Split:
    """A value, given also as its gap from 1 or from -1."""
    close = abs(gap.value()) < 0.5
    return Split(where(close, unit, 0.0), choose(close, gap, whole))


def _nearer(side: Node, factor: Node, exponent: Node) -> Split:
    """A probability that is 0 plus this tail where `side` is negative, and elsewhere 1 minus it."""
    return Split(step(side), Scaled((1.0 - 2.0 * step(side)) * factor, exponent, degree=1))
