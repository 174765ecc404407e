"""Operations on whole arrays that are defined by other operations, yet keep their own derivative."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from hastings_sampler.graph.elementwise import convert
from hastings_sampler.graph.node import Array, Node, Operand, Shape, make

COMPOSITES: dict[str, "Composite"] = {}


@dataclass(frozen=True, eq=False)
class Composite:
    """A real operation. Calling it builds a node. A kernel computes its `expansion`."""

    name: str
    # From the operands' shapes. It raises ValueError if they don't fit.
    shape: Callable[..., Shape]
    # On arrays whose first axis is the lanes, or has length 1.
    numpy: Callable[..., Array]
    # In additions, from the operands' shapes.
    cost: Callable[..., float]
    expansion: Callable[..., Node]
    # Given the result's cotangent, the result and then the operands, each operand's cotangent.
    pullback: Callable[..., Sequence[Node]]

    def __post_init__(self) -> None:
        COMPOSITES[self.name] = self

    def __call__(self, *operands: Operand) -> Node:
        args = tuple(convert(operand, "real") for operand in operands)
        return make(self.name, args, None, self.shape(*(arg.shape for arg in args)), "real")
