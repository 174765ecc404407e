"""Sorting along the last axis, each lane on its own. Ties keep their order, and NaN counts as infinity."""

import math

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.composite import Composite
from hastings_sampler.graph.elementwise import convert, equal, is_nan, where
from hastings_sampler.graph.loops import Values, repeat
from hastings_sampler.graph.node import Node, Operand, data


def _partner_masks(length: int) -> list[int]:
    """Batcher's bitonic network, in the form where the smaller of each pair always goes first.

    In each stage, the element at i meets that at i ^ mask. The length needn't be a power of two.
    """
    levels = range((length - 1).bit_length())
    return [mask for top in levels for mask in ((2 << top) - 1, *(1 << bit for bit in reversed(range(top))))]


def _network(x: Node) -> Node:
    masks, places = _partner_masks(x.shape[-1]), arrays.arange(x.shape[-1])

    def stage(index: Node, carried: Values) -> Values:
        partners = places ^ data(masks)[index]
        partners = where(partners < x.shape[-1], partners, places)
        mine, other = carried, {name: arrays.gather(each, partners) for name, each in carried.items()}
        earlier = (other["key"] < mine["key"]) | equal(other["key"], mine["key"]) & (other["at"] < mine["at"])
        swap = earlier ^ arrays.reshape(partners < places, column)
        return {name: where(swap, other[name], mine[name]) for name in carried}

    column = (x.shape[-1], *(1,) * (x.ndim - 1))
    positions = arrays.broadcast(arrays.reshape(convert(places, "real"), column), x.T.shape)
    return repeat(len(masks), {"key": x.T, "at": positions}, stage)["at"].T


_order = Composite(
    "argsort",
    lambda x: x,
    lambda x: np.argsort(x, -1, kind="stable").astype(float),
    lambda x: 8 * math.prod(x) * len(_partner_masks(x[-1])),
    _network,
    lambda cotangent, order, x: (arrays.zeros(x.shape),),
)


def argsort(operand: Operand) -> Node:
    """The positions, as integers, of the least element, the next, and so on."""
    x = convert(operand, "real")
    if x.shape[-1] < 2:
        return arrays.broadcast(0, x.shape)
    return convert(_order(where(is_nan(x), np.inf, x)), "integer")


def sort(operand: Operand) -> Node:
    x = convert(operand, "real")
    rows = arrays.grid([range(length) for length in x.shape])[:-1]
    return arrays.gather(x, *rows, argsort(x)) if x.size else x
