"""Hyperbolic functions and their inverses. `tanh` is with the logistic family."""

import math

import numpy as np

from hastings_sampler.graph.elementwise import function, sqrt, where
from hastings_sampler.graph.exponential import exp
from hastings_sampler.graph.functions.logistic import expm1, log1p
from hastings_sampler.graph.functions.pieces import times_sign
from hastings_sampler.graph.functions.trigonometry import hypot
from hastings_sampler.graph.node import Node

# Past the first, exp(x) may overflow though half of it doesn't. Past the second, x^2 + 1 is x^2.
_OVERFLOWS, _LARGE = 700.0, 1e9


def _sinh_derivative(y: Node, x: Node) -> tuple[Node]:
    return (cosh(x),)


@function(np.sinh, _sinh_derivative, cost=44)
def sinh(x: Node) -> Node:
    far = abs(x) > _OVERFLOWS
    excess = expm1(where(far, 0.5, 1.0) * abs(x))
    return times_sign(where(far, 0.5 * excess * excess, 0.5 * (excess + excess / (excess + 1.0))), x)


@function(np.cosh, lambda y, x: (sinh(x),), cost=40)
def cosh(x: Node) -> Node:
    far = abs(x) > _OVERFLOWS
    grown = exp(where(far, 0.5, 1.0) * abs(x))
    return where(far, 0.5 * grown * grown, 0.5 * (grown + 1.0 / grown))


def _log1p_or_log_of_twice(excess: Node, x: Node) -> Node:
    return log1p(where(x > _LARGE, x - 1.0, excess)) + where(x > _LARGE, math.log(2), 0.0)


@function(np.arcsinh, lambda y, x: (1 / hypot(x, 1.0),), cost=68)
def asinh(x: Node) -> Node:
    return times_sign(_log1p_or_log_of_twice(abs(x) + x * x / (1.0 + sqrt(1.0 + x * x)), abs(x)), x)


@function(np.arccosh, lambda y, x: (1 / (sqrt(x - 1) * sqrt(x + 1)),), cost=60)
def acosh(x: Node) -> Node:
    return where(x < 1.0, np.nan, _log1p_or_log_of_twice((x - 1.0) + sqrt((x - 1.0) * (x + 1.0)), x))


@function(np.arctanh, lambda y, x: (1 / ((1 - x) * (1 + x)),), cost=52)
def atanh(x: Node) -> Node:
    return times_sign(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x)
