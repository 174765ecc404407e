"""Random draws as pure functions of a key, so that a chain's stream depends on its seed and number alone.

Keys form a tree: seed, chain, step, then each place that draws. Every edge is one round of SplitMix64
(Steele, Lea and Flood, 2014). No generator state is carried, so slicing and masking can't disturb a stream.
"""

import hashlib
import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from hastings_sampler.graph import arrays
from hastings_sampler.graph.elementwise import Elementwise, convert, function, reinterpret, sqrt
from hastings_sampler.graph.exponential import ONE_BITS, log_of_normal, polynomial
from hastings_sampler.graph.node import Array, Node, Operand, data

_GOLDEN, _FIRST, _SECOND = (
    int(bits)
    for bits in np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], "u8").view("i8")
)

# Chebyshev fits, in t^2, of sin(pi t) / t and cos(pi t) for |t| <= 1/2.
_SINE = (
    3.141592653589793,
    -5.167712780049969,
    2.5501640398773007,
    -0.5992645293189447,
    0.0821458865731029,
    -0.007370430505916944,
    0.0004662998161898394,
    -2.1903497074626018e-05,
    7.697826768224191e-07,
)
_COSINE = (
    1.0,
    -4.934802200544676,
    4.058712126416497,
    -1.335262768843447,
    0.23533063012953284,
    -0.025806888737002202,
    0.0019295562724817132,
    -0.00010456655338748738,
    4.149564353942586e-06,
)


@lru_cache(1024)
def _hash(*parts: object) -> int:
    digest = hashlib.blake2b(repr(parts).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def _mixed(z: Any) -> Any:
    """On nodes, or on arrays of unsigned integers."""
    for shift, factor in ((30, _FIRST), (27, _SECOND)):
        z = (z ^ (z >> shift)) * (factor if isinstance(z, Node) else np.uint64(factor % 2**64))
    return z ^ (z >> 31)


_mix = Elementwise("mix", lambda z: _mixed(z.view("u8")).view("i8"), None, _mixed, takes="bits", cost=8)


@function(lambda t: np.sin(np.pi * t), None, cost=12)
def _sine_of_turn(t: Node) -> Node:
    return t * polynomial(t * t, _SINE)


@function(lambda t: np.cos(np.pi * t), None, cost=10)
def _cosine_of_turn(t: Node) -> Node:
    return polynomial(t * t, _COSINE)


def _one_to_two(bits: Node) -> Node:
    return reinterpret((bits >> 12) | ONE_BITS)


def stream_keys(seed: int, purpose: str, numbers: Sequence[int] | Array) -> Array:
    """A key for each numbered chain. Streams for different purposes are unrelated."""
    return _mix.numpy(np.asarray(numbers, np.int64) * _GOLDEN + _hash(int(seed), purpose))


class Random:
    """The draws under one key, an integer scalar. Each call gives draws independent of all others.

    In a loop's body, draw from `fork(index)`, made inside the body: otherwise every pass gets the same draw.
    """

    def __init__(self, key: Node) -> None:
        self.key = key
        self._places = 0

    def _offset(self) -> int:
        self._places += 1
        return _hash(self._places)

    def fork(self, number: Operand = 0) -> "Random":
        return Random(_mix(self.key + (convert(number, "integer") * _GOLDEN + self._offset())))

    def _bits(self, count: int) -> Node:
        """64 random bits `count` times, along a new first axis."""
        offsets = np.arange(count).reshape(count, *(1,) * self.key.ndim) * _GOLDEN + self._offset()
        return _mix(
            self.key + (data(offsets) if count != 1 else arrays.broadcast(offsets.item(), offsets.shape))
        )

    def _shaped(self, draws: Node, shape: Sequence[int]) -> Node:
        return arrays.reshape(draws, shape)

    def _uniform(self, count: int) -> Node:
        return _one_to_two(self._bits(count)) - (1 - 2.0**-53)

    def uniform(self, shape: Sequence[int] = ()) -> Node:
        """On (0, 1), never at an end: the midpoints of 2^52 equal cells."""
        return self._shaped(self._uniform(math.prod(shape)), shape)

    def log_uniform(self, shape: Sequence[int] = ()) -> Node:
        """The log of a uniform draw: minus a standard exponential."""
        return self._shaped(log_of_normal(self._uniform(math.prod(shape))), shape)

    def normal(self, shape: Sequence[int] = ()) -> Node:
        """Standard normals, in pairs, by Box and Muller's method on a half circle with a random sign."""
        count = math.prod(shape)
        pairs = (count + 1) // 2
        radius = sqrt(-2.0 * log_of_normal(self._uniform(pairs)))
        bits = self._bits(pairs)
        turn = (_one_to_two(bits) - 1.5) + 2.0**-53
        sines = radius * _sine_of_turn(turn)
        if count == 1:
            return self._shaped(sines, shape)
        cosines = reinterpret(reinterpret(radius * _cosine_of_turn(turn)) ^ (bits << 63))
        return self._shaped(arrays.concatenate([sines, cosines])[:count], shape)


class RandomAhead(Random):
    """`Random(key).fork(first + row)`, with each draw picked from a block that is made for `rows` rows."""

    def __init__(self, key: Node, first: Node, rows: int, row: Node) -> None:
        super().__init__(Random(key).fork(first + arrays.arange(rows)).key)
        self._single = Random(key).fork(first + row)
        self._row = row
        self.blocks: list[Node] = []

    def fork(self, number: Operand = 0) -> Random:
        self._single._places, self._places = self._places, self._places + 1
        return self._single.fork(number)

    def _shaped(self, draws: Node, shape: Sequence[int]) -> Node:
        self.blocks.append(draws)
        return arrays.reshape(draws[:, self._row], shape)
