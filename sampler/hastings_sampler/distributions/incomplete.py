"""The regularised incomplete gamma and beta functions, in log space, for parameters of any size.

The tail on the far side from the mean is x^a y^b / B(a, b), where y = 1 - x, times a ratio that the continued
fraction of DiDonato and Morris (1992) gives. Each tail of the gamma is a limit of that, as a or b grows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hastings_sampler import graph
from hastings_sampler.distributions.logs import factorial_remainder, surely
from hastings_sampler.distributions.tails import ABOVE, BELOW, Tails
from hastings_sampler.graph import Node, Operand, Values
from hastings_sampler.graph.exponential import horner
from hastings_sampler.graph.functions.iterated import iterated

# Below this shape a tail is so near 1 that its complement needs a series of its own.
_TINY = 3e-3
# Above this variance the fraction is slow near the mean, and a quadrature serves there.
_WIDE = 3e3
# The fraction needs up to about 150 terms, and the series 60.
_MOST_TERMS = 400
_LOG_FACTORIAL = (0.0, -np.euler_gamma, np.pi**2 / 12, -1.2020569031595942 / 3, np.pi**4 / 360)


class _Tail(NamedTuple):
    """The lower tail of a beta, in terms that stay finite in both limits. `gap` is a y - b x."""

    inverse_a: Node
    bx: Node
    x: Node
    y: Node
    gap: Node


def _is_lower(gap: Node, x: Operand, y: Operand) -> Node:
    """The switch is a little past the mean, on the side where the fraction is the quicker."""
    return gap + 2 * graph.subtract(y, x) > 0


def _choose(condition: Node, first: _Tail, second: _Tail) -> _Tail:
    return _Tail(*(graph.where(condition, *pair) for pair in zip(first, second, strict=True)))


def _fraction(tail: _Tail, wanted: Node) -> Node:
    """The ratio's inverse, by Steed's method."""
    r, bx, x, y, gap = tail

    def add_term(index: Node, now: Values) -> Values:
        m = graph.convert(index, "real") + 1
        rise, fall = 1 + (m - 1) * r, bx - m * x
        shrink, next_shrink = now["shrink"], 1 / (1 + (2 * m + 1) * r)
        top = (rise * shrink) * ((rise * x + bx * r) * shrink) * m
        bottom = m + m * fall * (r * shrink) + (1 + m * r) * next_shrink * (gap + 1 + m * (1 + y))
        d = 1 / (bottom + top * fall * now["d"])
        term = top * fall * d * now["scale"]
        # A whole b ends the fraction, but not its derivative by b. So this bound never falls straight to 0.
        error = abs(top * (abs(fall) + 0.01 * x) * d * now["bound"])
        carried = {"d": d, "scale": -d * term, "bound": d * error, "shrink": next_shrink}
        return carried | {"total": now["total"] + term, "going": error > 1e-16 * abs(now["total"] + term)}

    start: dict[str, Operand] = {
        "d": 0.0,
        "scale": 1.0,
        "bound": 1.0,
        "shrink": 1 / (1 + r),
        "total": (gap + 1) / (1 + r),
    }
    found = graph.while_loop(
        lambda now: now["going"], {**start, "going": wanted}, add_term, limit=_MOST_TERMS
    )
    return graph.where(found["going"], np.nan, found["total"])


def _quadrature(tail: _Tail, variance: Node, wanted: Node) -> Node:
    """The ratio, as an integral over the log odds. The log of the integrand is a series in the cumulants."""
    xy, skew = tail.x * tail.y, tail.y - tail.x
    cumulants = [skew, 1 - 6 * xy, skew * (1 - 12 * xy), 1 + xy * (120 * xy - 30)]
    cumulants.append(skew * (1 + xy * (360 * xy - 60)))

    def add_point(index: Node, now: Values) -> Values:
        # The trapezoid rule, after a double exponential change of variable.
        place = 0.1 * graph.convert(index, "real") - 3.6
        squeeze = graph.exp(-place)
        s, series = graph.exp(place - squeeze) * now["width"], graph.constant(0.0)
        for order, cumulant in reversed(list(enumerate(cumulants, 3))):
            series = (series + cumulant) * s * (-1 / order)
        integrand = graph.exp(-s * (tail.gap + 0.5 * variance * s * (1 + series)))
        return now | {"total": now["total"] + 0.1 * s * (1 + squeeze) * integrand}

    start: dict[str, Operand] = {"total": 0.0, "width": 1 / graph.sqrt(variance)}
    return graph.while_loop(lambda now: wanted, start, add_point, limit=61)["total"]


def _log_ratio(tail: _Tail) -> Node:
    variance = tail.gap * tail.x + tail.bx
    central = (variance > _WIDE) & (tail.gap * tail.gap < 4 * variance)
    return graph.log(
        graph.where(central, _quadrature(tail, variance, central), 1 / _fraction(tail, ~central))
    )


def _near_one(wanted: Node, a: Node, bx: Node, x: Node, log_first: Callable[[Node], Node]) -> Node:
    """The log of a lower tail for a tiny a, by its power series. That starts with exp(log_first(a)) / a!."""

    def add_term(index: Node, now: Values) -> Values:
        n = graph.convert(index, "real") + 1
        term = now["term"] * (x - bx / n)
        return {"term": term, "total": now["total"] + term / (now["a"] + n), "a": now["a"]}

    def summed(given: Values) -> Values:
        a = given["a"]
        total = graph.repeat(60, {"term": 1.0, "total": 0.0, "a": a}, add_term)["total"]
        return {"a": a, "log": log_first(a) - horner(a, _LOG_FACTORIAL) + graph.log1p(a * total)}

    return graph.when(wanted, {"a": a, "log": 0.0}, summed)["log"]


def _log_share(gap: Node, shape: Node, far: Node) -> Node:
    """log(1 + gap / shape), which `far` gives where that is not small."""
    return graph.where(abs(gap) < 0.5 * shape, graph.log1p(gap * (1 / shape)), far)


def _slope(log_ratio: Node, lower: Node, gap: Node) -> Node:
    """Of the ratio's log, by the log odds."""
    return graph.where(lower, 1.0, -1.0) * graph.exp(-log_ratio) - gap


@iterated(cost=900, slopes={1: lambda y, a, x: _slope(y, _is_lower(a - x, 0, 1), a - x) / x})
def log_gamma_ratio(a: Node, x: Node) -> Node:
    zero, one = graph.constant(0.0), graph.constant(1.0)
    lower, upper = _Tail(1 / a, x, zero, one, a - x), _Tail(zero, a, one, zero, x - a)
    return _log_ratio(_choose(_is_lower(a - x, 0, 1), lower, upper))


@iterated(cost=10)
def log_gamma_near_one(a: Node, x: Node) -> Node:
    wanted = (a < _TINY) & _is_lower(a - x, 0, 1)
    return _near_one(wanted, a, x, graph.constant(0.0), lambda a: a * graph.log(x))


def gamma_tails(a: Node, x: Node) -> Tails:
    """log P(a, x) and log Q(a, x), for a > 0 and x >= 0."""
    lower, log_a = _is_lower(a - x, 0, 1), graph.log(a)
    front = a * _log_share(x - a, a, graph.log(x) - log_a) + (a - x) + (log_a - factorial_remainder(a))
    log_tail = front + log_gamma_ratio(a, x)
    if not surely(a >= _TINY):
        log_tail = graph.where(lower & (a < _TINY), log_gamma_near_one(a, x), log_tail)
    return Tails.of_one(lower, log_tail).unless(graph.equal(x, 0), BELOW).unless(x >= np.inf, ABOVE)


def _side(a: Node, b: Node, logit: Node) -> tuple[Node, Node]:
    """Whether the lower tail is the one to compute, and a y - b x."""
    x, y = graph.inv_logit(logit), graph.inv_logit(-logit)
    return _is_lower(a * y - b * x, x, y), a * y - b * x


def _as_lower(a: Node, b: Node, logit: Node) -> list[Node]:
    lower, _ = _side(a, b, logit)
    return [graph.where(lower, *pair) for pair in ((a, b), (b, a), (logit, -logit))]


@iterated(cost=900, slopes={2: lambda y, *operands: _slope(y, *_side(*operands))})
def log_beta_ratio(a: Node, b: Node, logit: Node) -> Node:
    (lower, gap), x, y = _side(a, b, logit), graph.inv_logit(logit), graph.inv_logit(-logit)
    return _log_ratio(_choose(lower, _Tail(1 / a, b * x, x, y, gap), _Tail(1 / b, a * y, y, x, -gap)))


@iterated(cost=50)
def log_beta_near_one(a: Node, b: Node, logit: Node) -> Node:
    def log_first(a: Node) -> Node:
        # log(Gamma(b + 1 + a) / Gamma(b + 1)) is an integral of the digamma, here at two Gauss points.
        rise = sum(0.5 * graph.digamma(b + 1 + a * (0.5 + side * 12**-0.5)) for side in (-1, 1))
        return a * (rise - graph.softplus(-logit)) - graph.log1p(a / b)

    x = graph.inv_logit(logit)
    return _near_one(a < _TINY, a, b * x, x, log_first)


def beta_tails(a: Node, b: Node, logit: Node) -> Tails:
    """log I_x(a, b) and the log of its complement, for positive a and b, at x = inv_logit(logit)."""
    lower, gap = _side(a, b, logit)
    first = a * _log_share(-gap, a, graph.log1p(b / a) - graph.softplus(-logit))
    second = b * _log_share(gap, b, graph.log1p(a / b) - graph.softplus(logit))
    constant = factorial_remainder(a + b) - factorial_remainder(a) - factorial_remainder(b)
    log_tail = first + second + (constant - graph.log(1 / a + 1 / b)) + log_beta_ratio(a, b, logit)
    if not (surely(a >= _TINY) and surely(b >= _TINY)):
        turned = _as_lower(a, b, logit)
        log_tail = graph.where(turned[0] < _TINY, log_beta_near_one(*turned), log_tail)
    return Tails.of_one(lower, log_tail).unless(logit <= -np.inf, BELOW).unless(logit >= np.inf, ABOVE)
