"""The forms of a node that keep its digits.

`scaled` is the value as a factor times an exponential. `split` is a round number, such as 0 or 1, and a tail
that is scaled: the normal distribution function is 0 + Phi(x) below 0, and 1 - Phi(-x) above. A difference is
expanded as a polynomial in such tails, in which the round numbers cancel exactly.
"""

import math
from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any, NamedTuple, TypeVar

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import (
    equal,
    floor,
    is_constant,
    is_converted_condition,
    is_nan,
    where,
)
from hastings_sampler.graph.exponential import exp_of_rounded, horner, log
from hastings_sampler.graph.functions.gamma import lgamma
from hastings_sampler.graph.functions.logistic import inv_logit, log1p, logaddexp, softplus
from hastings_sampler.graph.functions.normal import normal_cdf, normal_logcdf, scaled_tail
from hastings_sampler.graph.linear_algebra import log_abs_det, logdet
from hastings_sampler.graph.logspace.polynomials import Polynomial, Tails
from hastings_sampler.graph.logspace.risks import (
    FRAGILE,
    GATED,
    MOVES,
    NEAR,
    POWERS,
    SHIFTED,
    SMALL,
    SOURCES,
    Risks,
    excess,
    is_given,
    moved_operands,
    summands,
)
from hastings_sampler.graph.logspace.scaled import (
    MOST_FACTORS,
    ONE,
    TRUE,
    ZERO,
    Scaled,
    bare,
    by_sign,
    choose,
    combine,
    either,
    is_never,
    snapped_sum,
    step,
)
from hastings_sampler.graph.logspace.slots import Slots
from hastings_sampler.graph.node import Node, constant
from hastings_sampler.graph.traverse import rebuild

T = TypeVar("T")

# Within this of 0, these series give expm1(x) / x and log1p(x) / x to rounding.
_CLOSE = 2.0**-6
_EXPM1, _LOG1P = [1 / math.factorial(k + 1) for k in range(7)], [(-1) ** k / (k + 1) for k in range(9)]
_DEEPEST = 40
# A factor with more terms than this is split afresh, so that products don't grow without bound.
_MOST_TERMS = 6
_MULTIPLYING = ("multiply", "divide", "negative", "absolute", "sqrt")


class Split(NamedTuple):
    base: Node
    tail: Scaled


class _TooDeepError(Exception):
    """Carries a call that is to be made first, from the top of the stack."""


def _once(form: Callable[["Forms", Node], T]) -> Callable[["Forms", Node], T]:
    """Remembers a form, which is given the node's meaning. Graphs may be far deeper than Python's stack."""

    @wraps(form)
    def remembered(self: "Forms", node: Node) -> T:
        key = form.__name__, self.risks.meaning(node)
        waiting = [] if key in self.found else [(form, key)]
        depth = self.depth
        if waiting and depth > _DEEPEST:
            raise _TooDeepError(form, key)
        while waiting:
            try:
                self.depth = depth + 1
                self.found[waiting[-1][1]] = waiting[-1][0](self, waiting[-1][1][1])
                waiting.pop()
            except _TooDeepError as deeper:
                if depth:
                    raise
                waiting.append(deeper.args)
            finally:
                self.depth = depth
        result: T = self.found[key]
        return result

    return remembered


class Forms:
    """They are built over the graph's own nodes, whose logs are yet to be replaced, and new loop slots."""

    def __init__(self, slots: Slots) -> None:
        self.slots, self.risks, self.tails = slots, Risks(slots), Tails()
        self.found: dict[tuple[str, Node], Any] = {}
        self.depth = 0
        # The logs that a form reads plainly, and the carried values whose new slots are yet to be fed.
        self.logs: set[Node] = set()
        self._unfed: list[tuple[Node, Callable[[Node], Sequence[Node]], Sequence[Node]]] = []

    def has(self, form: str, node: Node) -> bool:
        return (form, self.risks.meaning(node)) in self.found

    def reached(self, node: Node) -> bool:
        return any(self.has(form, node) for form in ("scaled", "split", "polynomial"))

    def feed_loops(self) -> None:
        while self._unfed:
            carried, parts, twins = self._unfed.pop()
            for loop, (start, following) in self.slots.feeds[carried].items():
                for twin, first, after in zip(twins, parts(start), parts(following), strict=True):
                    self.slots.feed(loop, twin, first, after)

    def log(self, x: Node) -> Node:
        inner = self.risks.meaning(x)
        if inner.op == "det":
            return logdet(inner.args[0])
        if inner.op == "add" and not self.risks.cancels(inner):
            a, b = sorted(map(self.scaled, inner.args), key=lambda each: each.is_plain)
            if a.factor is b.factor is ONE and a.live is b.live is TRUE:
                return softplus(a.exponent) if b.is_plain else logaddexp(a.exponent, b.exponent)
        return self.scaled(x).log()

    @_once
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
        if is_never(equal(floor(y), y)):
            return Scaled(exponent=log1p(shift)) ** y
        return Scaled(where(base < 0.0, -1.0, 1.0), log1p(where(base < 0.0, -2.0 - shift, shift))) ** y

    def _logarithm(self, x: Node) -> Scaled:
        """Near 1, a log is about the distance from it."""
        inner = self.risks.meaning(x.args[0])
        if inner.op == "exp":
            return self.scaled(inner.args[0])
        self.logs.add(x)
        base, tail = self.split(inner)
        close = equal(base, 1.0) & (abs(tail.value()) < _CLOSE)
        return choose(close, tail * Scaled.of(horner(tail.value(), _LOG1P)), Scaled.of(x))

    def _mover(self, x: Node) -> Callable[[Sequence[Node]], Node]:
        """What picks the same elements from other arrays."""
        operands = moved_operands(x)
        if x.op in ("maximum", "minimum"):
            a, b = operands if x.op == "minimum" else operands[::-1]
            gap = self.scaled(b - a).sign()
            second = (gap < 0.0) | is_nan(self.scaled(operands[1]).log(of_magnitude=True))
            return lambda parts: where(second, parts[1], parts[0])
        if x.op == "where":
            return lambda parts: either(x.args[0], *parts)

        def move(parts: Sequence[Node]) -> Node:
            full = [arrays.broadcast(part, each.shape) for part, each in zip(parts, operands, strict=True)]
            return moved(x, full)

        return move

    def _looped(self, x: Node, parts: Callable[[Node], Sequence[Node]], count: int) -> Sequence[Node]:
        """Slots for the parts of a carried value, or of a loop's result."""
        if x.op == "result":
            return [self.slots.beside(x, part) for part in parts(self.slots.inside(x)[0])]
        twins = [self.slots.twin(x) for _ in range(count)]
        self._unfed.append((x, parts, twins))
        return twins

    @_once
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

    @_once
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

    @_once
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
                close, doubled = abs(u) < _CLOSE, tail * Scaled.of(constant(2.0))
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
        close = abs(bare(u)) < _CLOSE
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
            whole, gap = self.tails.total(terms), self.tails.total(self.tails.add(terms, {(): -ONE}))
        else:
            return Split(ZERO, self.scaled(x))
        return _near_one(gap, whole)


def _near_one(gap: Scaled, whole: Scaled) -> Split:
    """A value, given also as its gap from 1."""
    close = abs(gap.value()) < 0.5
    return Split(where(close, 1.0, 0.0), choose(close, gap, whole))


def _nearer(side: Node, factor: Node, exponent: Node) -> Split:
    """A probability that is 0 plus this tail where `side` is negative, and elsewhere 1 minus it."""
    return Split(step(side), Scaled((1.0 - 2.0 * step(side)) * factor, exponent, degree=1))


def moved(x: Node, operands: Sequence[Node]) -> Node:
    if x.op == "concatenate":
        return arrays.concatenate(operands)
    if x.op == "gather":
        return arrays.gather(operands[0], *x.args[1:])
    if x.op == "scatter":
        return arrays.scatter(operands[0], x.args[2:], operands[1])
    return arrays.transpose(operands[0], x.attr) if x.op == "transpose" else rebuild(x, operands)
