"""The table that this package's modules fill, and how they put the language's functions in it."""

from collections.abc import Callable

from hastings_sampler.graph import Node
from hastings_sampler.language.functions import FUNCTIONS, OPERATORS
from hastings_sampler.stan.signatures import Call, Table

TABLE = Table()
VECTORS = "vector|row_vector"
ROW = f"{VECTORS}|real[]"


def ours(name: str) -> Callable[..., Node]:
    """The language's function or operator, as a builder that takes a `Call` and keeps to the limits."""
    function = FUNCTIONS.get(name) or OPERATORS[name]

    def build(call: Call, *values: Node) -> Node:
        call.allow(function.largest(*values), function.work(*values))
        return function.build(*([call.random] if function.draws else []), *values)

    return build


def share(names: str, signatures: str, own: str = "") -> None:
    """Each name stands for the language's function `own`, or else for that of the same name."""
    for name in names.split():
        TABLE.add(name, signatures, ours(own or name), call=True)
