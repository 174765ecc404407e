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
from hastings_sampler.graph.elementwise import Elementwise, convert, function, multiply_add, reinterpret, sqrt
from hastings_sampler.graph.exponential import ONE_BITS, horner, polynomial, split_exponent
from hastings_sampler.graph.functions.pieces import SIGN_BIT
from hastings_sampler.graph.node import Array, Node, Operand, data

_GOLDEN, _FIRST, _SECOND = (
    int(bits)
    for bits in np.array([0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB], "u8").view("i8")
)

# Chebyshev fits in the square, good to 1e-13: sin(pi t) / t for |t| <= 1/2; sin(pi t / 2) / t and
# cos(pi t / 2) there, both over the root of 2; and -2 atanh(s) / s for |s| <= 3 - sqrt(8).
_SINE = (
    3.141592653589635,
    -5.167712779987959,
    2.550164035906745,
    -0.5992644339357286,
    0.08214479467064854,
    -0.007364005472115722,
    0.0004474920849077101,
)
_HALF_SINE = (
    1.1107207345395869,
    -0.45676559374834513,
    0.05635119636529245,
    -0.0033104990052577913,
    0.00011344062121406245,
    -2.514744841463022e-06,
)
_HALF_COSINE = (
    0.7071067811865083,
    -0.8723580249435388,
    0.17937142868863376,
    -0.01475269970345574,
    0.0006499454972073488,
    -1.7572284709328437e-05,
)
_ATANH = (
    -1.9999999999999472,
    -0.6666666667957926,
    -0.3999999489183238,
    -0.28572166145875727,
    -0.2217424991007749,
    -0.19608095639753054,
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


@function(lambda t: np.sin(np.pi * t), None, cost=9)
def _sine_of_turn(t: Node) -> Node:
    return t * polynomial(t * t, _SINE)


@function(lambda t: np.sin(np.pi / 2 * t) / np.sqrt(2), None, cost=7)
def _half_sine(t: Node) -> Node:
    return t * horner(t * t, _HALF_SINE)


@function(lambda t: np.cos(np.pi / 2 * t) / np.sqrt(2), None, cost=6)
def _half_cosine(t: Node) -> Node:
    return horner(t * t, _HALF_COSINE)


def _minus_log(u: Node, times: float) -> Node:
    f, k, _ = split_exponent(u)
    s = f / (2.0 + f)
    return multiply_add(s, horner(s * s, [times * term for term in _ATANH]), k * (-times * math.log(2)))


@function(np.log, None, cost=20)
def _log_of_uniform(u: Node) -> Node:
    return _minus_log(u, -1.0)


@function(lambda u: np.sqrt(-2 * np.log(u)), None, cost=32)
def _radius(u: Node) -> Node:
    return sqrt(_minus_log(u, 2.0))


@function(np.positive, None, cost=0)
def _even_draw(u: Node) -> Node:
    """Marks a uniform draw, for `mirror`."""
    return u


def mirror(node: Node) -> Node:
    """A rule for `rewrite` that turns normal and uniform draws about their middles. They stay as likely."""
    return -node if node.op == _radius.name else 1.0 - node if node.op == _even_draw.name else node


def _one_to_two(bits: Node) -> Node:
    return reinterpret((bits >> 12) | ONE_BITS)


def _signed(x: Node, sign: Node) -> Node:
    return reinterpret(reinterpret(x) ^ sign)


def stream_keys(seed: int, purpose: str, numbers: Sequence[int] | Array) -> Array:
    """A key for each numbered chain. Streams for different purposes are unrelated."""
    return _mix.numpy(np.asarray(numbers, np.int64) * _GOLDEN + _hash(int(seed), purpose))


class Random:
    """The draws under one key, an integer scalar. Each call gives draws independent of all others.

    In a loop's body, draw from `fork(index)`, made inside the body: otherwise every iteration draws alike.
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
        return self._shaped(_even_draw(self._uniform(math.prod(shape))), shape)

    def log_uniform(self, shape: Sequence[int] = ()) -> Node:
        """The log of a uniform draw: minus a standard exponential."""
        return self._shaped(_log_of_uniform(self._uniform(math.prod(shape))), shape)

    def normal(self, shape: Sequence[int] = ()) -> Node:
        """Standard normals, in pairs, by Box and Muller's method on a quarter circle with random signs."""
        count = math.prod(shape)
        pairs = (count + 1) // 2
        radius, bits = _radius(self._uniform(pairs)), self._bits(pairs)
        turn = (_one_to_two(bits) - 1.5) + 2.0**-53
        if count == 1:
            return self._shaped(radius * _sine_of_turn(turn), shape)
        # The angle is measured from a diagonal. One sign mirrors it, and the other turns it by half a circle.
        radius, sine, cosine = _signed(radius, bits << 63), _half_sine(turn), _half_cosine(turn)
        pair = [radius * (cosine + sine), _signed(radius * (cosine - sine), (bits << 62) & SIGN_BIT)]
        return self._shaped(arrays.concatenate(pair)[:count], shape)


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
