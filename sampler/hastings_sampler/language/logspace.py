"""The log of an expression, computed without the expression itself, which may underflow or overflow.

Each part is held as the log of its magnitude and a sign, so negative factors keep their meaning. This works
on the syntax, as the graph would have multiplied out the parts that are data.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from hastings_sampler import graph
from hastings_sampler.graph import Node
from hastings_sampler.language import calls
from hastings_sampler.language.functions import COMPARISONS
from hastings_sampler.language.syntax import Call, Chain, Expression, Index, Prefix, Vector

if TYPE_CHECKING:
    from hastings_sampler.language.expressions import Lowering

_EXPONENTIALS = ("exp", "prod", "inv_logit", "normal_cdf")
# Powers of ten, up or down: how far a variable is taken to reach, and how far plain arithmetic is trusted.
_VARIABLE_REACH, _SAFE_REACH = 60.0, 290.0
_ROUNDING = 8 * np.finfo(float).eps


def _never(condition: Node) -> bool:
    return condition.value is not None and not condition.value.any()


def _either(a: Node, b: Node) -> Node:
    """Exclusive or, which builds nothing for a sign that is known to be plus."""
    return b if _never(a) else a if _never(b) else a ^ b


def _odd(count: Node) -> Node:
    return graph.equal(count - 2 * graph.floor(count / 2), 1)


@dataclass(frozen=True)
class Signed:
    """exp(magnitude), negated where `negative`, and exactly zero unless `live`, even if magnitude is NaN."""

    magnitude: Node
    negative: Node = field(default_factory=lambda: graph.constant(False))
    live: Node = field(default_factory=lambda: graph.constant(True))

    @staticmethod
    def of(value: Node) -> "Signed":
        if value.kind == "boolean":
            return Signed(graph.constant(0.0), live=value)
        return Signed(graph.log(abs(value)), value < 0)

    @property
    def log(self) -> Node:
        return graph.where(self.live, self.magnitude, -np.inf)

    def moved(self, move: Callable[[Node], Node]) -> "Signed":
        """With its elements rearranged."""
        shape = np.broadcast_shapes(self.log.shape, self.negative.shape)
        log = move(graph.broadcast(self.log, shape))
        if _never(self.negative):
            return Signed(log)
        return Signed(log, graph.convert(move(graph.broadcast(self.negative, shape)), "boolean"))

    def __neg__(self) -> "Signed":
        return Signed(self.magnitude, ~self.negative, self.live)

    def __mul__(self, other: "Signed") -> "Signed":
        negative = _either(self.negative, other.negative)
        return Signed(self.magnitude + other.magnitude, negative, self.live & other.live)

    def __truediv__(self, other: "Signed") -> "Signed":
        return Signed(self.magnitude - other.log, _either(self.negative, other.negative), self.live)

    def __pow__(self, exponent: Node) -> "Signed":
        log = graph.where(graph.equal(exponent, 0), 0.0, exponent * self.log)
        fractional = ~graph.equal(graph.floor(exponent), exponent)
        undefined = self.negative & fractional & (self.log > -np.inf)
        return Signed(graph.where(undefined, np.nan, log), self.negative & _odd(exponent))

    def __add__(self, other: "Signed") -> "Signed":
        a, b = self.log, other.log
        opposed = _either(self.negative, other.negative)
        if _never(opposed):
            return Signed(graph.logaddexp(a, b), self.negative)
        high, low = graph.maximum(a, b), graph.minimum(a, b)
        # Terms that agree to rounding cancel exactly, so that rounding never makes a density negative.
        cancelled = (high - low < _ROUNDING * abs(high)) | graph.equal(high, -np.inf)
        difference = graph.where(cancelled, -np.inf, high + graph.log(-graph.expm1(low - high)))
        log = graph.where(opposed, difference, graph.logaddexp(a, b))
        return Signed(log, graph.where(a >= b, self.negative, other.negative))

    def total(self, axis: int | None) -> "Signed":
        whole = self.moved(lambda each: each)
        if _never(whole.negative):
            return Signed(graph.logsumexp(whole.log, axis))
        plus = graph.logsumexp(graph.where(whole.negative, -np.inf, whole.log), axis)
        minus = graph.logsumexp(graph.where(whole.negative, whole.log, -np.inf), axis)
        return Signed(plus) + -Signed(minus)

    def product(self, axis: int | None) -> "Signed":
        shape = np.broadcast_shapes(self.log.shape, self.negative.shape)
        magnitude, negative, live = (
            graph.broadcast(x, shape) for x in (self.magnitude, self.negative, self.live)
        )
        return Signed(graph.sum(magnitude, axis), _odd(graph.sum(negative, axis)), graph.all_true(live, axis))


def _choose(condition: Node, a: Signed, b: Signed) -> Signed:
    log = graph.where(condition, a.log, b.log)
    if _never(a.negative) and _never(b.negative):
        return Signed(log)
    return Signed(log, graph.where(condition, a.negative, b.negative))


def has_exponentials(expression: Expression) -> bool:
    """Whether its log is better computed in log space: whether it is arithmetic on an `exp` or a density."""
    if isinstance(expression, Call):
        name = expression.function.name
        if name in _EXPONENTIALS or name.endswith("_pdf"):
            return True
        if name not in ("sum", "mean", "where", "sqrt"):
            return False
    return any(has_exponentials(child) for child in expression.children)


def log_of(lowering: "Lowering", expression: Expression) -> tuple[Node, Node]:
    """The log of each element's magnitude, and whether the element is negative."""
    shape = lowering.value(expression).shape
    signed = _Rewriter(lowering).signed(expression)
    return graph.broadcast(signed.log, shape), signed.negative & (signed.log > -np.inf)


class _Rewriter:
    """Works on expressions that have been lowered, and so checked, in the plain way."""

    def __init__(self, lowering: "Lowering") -> None:
        self.lowering = lowering
        self.reaches: dict[Expression, float] = {}

    def signed(self, expression: Expression) -> Signed:
        plain = self.lowering.value(expression)
        result = (plain.kind == "real" and self._rewritten(expression)) or Signed.of(plain)
        self.lowering.stored(expression.span, result.magnitude)
        return result

    def _rewritten(self, expression: Expression) -> Signed | None:
        match expression:
            case Prefix():
                operand = self.signed(expression.operand)
                return -operand if expression.operator == "-" else operand
            case Chain():
                return self._chain(expression)
            case Call():
                return self._call(expression)
            case Vector() if self._reach(expression) > _SAFE_REACH:
                items = [self.signed(item).moved(lambda each: each) for item in expression.items]
                signs = [graph.broadcast(item.negative, item.log.shape) for item in items]
                return Signed(graph.stack([item.log for item in items]), graph.stack(signs))
            case Index() if has_exponentials(expression.array):
                array = self.signed(expression.array)
                # The indices were checked when it was lowered.
                with self.lowering.only_where(graph.constant(False)):
                    return array.moved(lambda x: self.lowering.indexed(expression, x))
        return None

    def _chain(self, chain: Chain) -> Signed:
        if chain.links[0].operator in "+-" and self._reach(chain) <= _SAFE_REACH:
            plain = self.lowering.value(chain)
            # A polynomial that overflowed is not truly infinite.
            return Signed.of(
                plain if plain.value is not None else graph.where(abs(plain) < np.inf, plain, np.nan)
            )
        result = self.signed(chain.first)
        for link in chain.links:
            if link.operator == "^":
                return result ** self.lowering.real(link.operand)
            right = self.signed(link.operand)
            match link.operator:
                case "+" | "-":
                    result += right if link.operator == "+" else -right
                case "*":
                    result *= right
                case "/":
                    result /= right
                case "@":
                    result = self._matrix_product(link.operand, result, right)
            self.lowering.stored(link.span, result.magnitude)
        return result

    def _matrix_product(self, operand: Expression, a: Signed, b: Signed) -> Signed:
        left, right = a.log.shape, b.log.shape
        self.lowering.scope.budget.allow(operand.span, left + right[1:])
        columns = a.moved(lambda each: graph.reshape(each, left + (1,) * (len(right) - 1)))
        return (columns * b).total(len(left) - 1)

    def _call(self, call: Call) -> Signed | None:
        name = call.function.name
        if call in self.lowering.logs:
            return Signed(self.lowering.logs[call]) if name.endswith("_pdf") else None
        if calls.distribution_call(call) and name != "normal_cdf":
            return None
        arguments = calls.arguments_of(call)
        match name:
            case "exp":
                return Signed(self.lowering.real(arguments["x"]))
            case "inv_logit":
                return Signed(-graph.softplus(-self.lowering.real(arguments["x"])))
            case "normal_cdf":
                return Signed(calls.apply_function(self.lowering, call, "normal_logcdf"))
            case "where":
                return _choose(
                    self.lowering.truth(arguments["condition"]),
                    *map(self.signed, (arguments["a"], arguments["b"])),
                )
            case "maximum" | "minimum":
                a, b = self.signed(arguments["a"]), self.signed(arguments["b"])
                gap = a + -b
                chosen = _choose(gap.negative, *((b, a) if name == "maximum" else (a, b)))
                return Signed(
                    graph.where(graph.is_nan(a.log) | graph.is_nan(b.log), np.nan, chosen.log),
                    chosen.negative,
                )
            case "abs" | "sqrt" | "prod" | "sum" | "mean" | "max" | "min" | "transpose":
                return self._of_one(call, self.signed(arguments["x"]), self.lowering.value(arguments["x"]))
        return None

    def _of_one(self, call: Call, x: Signed, plain: Node) -> Signed | None:
        name, axis = call.function.name, calls.axis_of(self.lowering, call)
        match name:
            case "abs":
                return Signed(x.magnitude, live=x.live)
            case "sqrt":
                return x ** graph.constant(0.5)
            case "prod":
                return x.product(axis)
            case "transpose":
                return x.moved(graph.transpose)
            case "sum" | "mean" if self._reach(call) > _SAFE_REACH:
                count = 1 if name == "sum" else plain.size if axis is None else plain.shape[axis]
                return x.total(axis) / Signed.of(graph.data(float(count)))
            case "max" | "min" if _never(x.negative):
                return Signed((graph.max if name == "max" else graph.min)(x.log, axis))
        return None

    def _reach(self, expression: Expression) -> float:
        """A bound on the powers of ten, up or down, that plain arithmetic meets in an expression."""
        if expression not in self.reaches:
            self.reaches[expression] = self._estimate(expression)
        return self.reaches[expression]

    def _estimate(self, expression: Expression) -> float:
        match expression:
            case Chain() if expression.links[0].operator in ("and", "or", *COMPARISONS):
                # An indicator may be there to hide a NaN, which only log space lets it do.
                return np.inf
            case Chain() if expression.links[0].operator == "^":
                exponent = self.lowering.real(expression.links[0].operand)
                if exponent.op != "constant" or exponent.value is None or not 0 < exponent.value < np.inf:
                    return np.inf
                return self._reach(expression.first) * float(exponent.value)
            case Chain() if expression.links[0].operator not in "+-":
                divisors = [link.operand for link in expression.links if link.operator == "/"]
                if any(self.lowering.value(divisor).value is None for divisor in divisors):
                    return np.inf
                return sum(self._reach(child) for child in expression.children)
            case Chain() | Prefix() | Vector():
                return max(self._reach(child) for child in expression.children)
            case Index():
                return self._reach(expression.array)
            case Call() if has_exponentials(expression):
                return np.inf
            case Call() if expression.function.name in (
                "sum",
                "mean",
                "abs",
                "sqrt",
                "max",
                "min",
                "maximum",
                "minimum",
            ):
                return max(self._reach(child) for child in expression.children)
        known = self.lowering.real(expression).value
        if known is None:
            return _VARIABLE_REACH
        return float(np.max(np.abs(np.log10(np.abs(known[known != 0]))), initial=0))
