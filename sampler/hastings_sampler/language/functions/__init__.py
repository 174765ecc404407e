"""The language's functions. A new one is a definition over graph values and a line in one of the tables here.

A definition raises ValueError, with a sentence for the user, if its arguments don't fit.
"""

from hastings_sampler import graph
from hastings_sampler.language.functions.arrays import ARRAY_FUNCTIONS
from hastings_sampler.language.functions.base import Function, common_shape, known_integer, known_shape
from hastings_sampler.language.functions.covariances import COVARIANCE_FUNCTIONS
from hastings_sampler.language.functions.markov import MARKOV_FUNCTIONS
from hastings_sampler.language.functions.matrices import MATRIX_FUNCTIONS, PRODUCT
from hastings_sampler.language.functions.scalars import ELEMENTWISE_FUNCTIONS

__all__ = [
    "COMPARISONS",
    "ELEMENTWISE_FUNCTIONS",
    "FUNCTIONS",
    "OPERATORS",
    "Function",
    "common_shape",
    "known_integer",
    "known_shape",
]

FUNCTIONS = (
    ELEMENTWISE_FUNCTIONS | ARRAY_FUNCTIONS | MATRIX_FUNCTIONS | COVARIANCE_FUNCTIONS | MARKOV_FUNCTIONS
)

OPERATORS: dict[str, Function] = {
    "+": Function(graph.add),
    "-": Function(graph.subtract),
    "*": Function(graph.multiply),
    "/": Function(graph.divide),
    "^": Function(graph.power),
    "@": PRODUCT,
}
COMPARISONS: dict[str, Function] = {
    "<": Function(graph.less),
    "<=": Function(graph.less_equal),
    ">": Function(lambda a, b: a > b),
    ">=": Function(lambda a, b: a >= b),
    "==": Function(graph.equal),
    "!=": Function(lambda a, b: ~graph.equal(a, b)),
}
