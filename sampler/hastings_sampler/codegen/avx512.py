"""`exp` in half the instructions, where one of them reads a table and another applies a power of two."""

from collections.abc import Callable, Sequence
from decimal import Decimal

import numpy as np

from hastings_sampler.codegen.builder import Builder, Value, depth_of, literal
from hastings_sampler.graph import Node, multiply_add, where
from hastings_sampler.graph.elementwise import Elementwise
from hastings_sampler.graph.exponential import LN2_HIGH, LN2_LOW, ROUNDER, polynomial

LANES = 8
_VECTOR, _INDICES = f"<{LANES} x double>", f"<{LANES} x i64>"
_POWERS = np.array([float(2 ** (Decimal(sixteenths) / 16)) for sixteenths in range(16)])
# A Chebyshev fit of (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 32.
_SERIES = (0.5, 0.16666666665301144, 0.041666666664959766, 0.008333449724528355, 0.0013889034377693012)

# 2^(j / 16), for the j in a number's last four bits; and a 2^floor(b).
_power_of_last_bits = Elementwise("power_of_last_bits", lambda x: _POWERS[x.view(np.int64) & 15])
_scaled = Elementwise("scaled", lambda a, b: np.ldexp(a, np.floor(b).astype(int)))


def _exp_of_negative(x: Node) -> Node:
    x = where(x < -746.0, -746.0, x)
    shifted = multiply_add(x, 1 / np.log(2), ROUNDER / 16)
    n = shifted - ROUNDER / 16
    r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x))
    power = _power_of_last_bits(shifted)
    return _scaled(multiply_add(multiply_add(r * r, polynomial(r, _SERIES), r), power, power), n)


EXPANSIONS: dict[str, Callable[..., Node]] = {
    "exp": lambda x: _exp_of_negative(where(x > 710.0, 710.0, x)),
    "exp_of_negative": _exp_of_negative,
}


def _read_table(builder: Builder, x: Value) -> str:
    low, high = (
        ", ".join(f"double {literal(p, 'real').text}" for p in half) for half in _POWERS.reshape(2, -1)
    )
    bits = builder.pure(f"bitcast {_VECTOR} {x.text} to {_INDICES}", "integer", True, x.depth)
    name = "@llvm.x86.avx512.vpermi2var.pd.512"
    builder.declarations[f"declare {_VECTOR} {name}({_VECTOR}, {_INDICES}, {_VECTOR})"] = None
    return f"call {_VECTOR} {name}({_VECTOR} <{low}>, {_INDICES} {bits.text}, {_VECTOR} <{high}>)"


def _scale(builder: Builder, a: Value, b: Value) -> str:
    name = "@llvm.x86.avx512.mask.scalef.pd.512"
    builder.declarations[f"declare {_VECTOR} {name}({_VECTOR}, {_VECTOR}, {_VECTOR}, i8, i32)"] = None
    return f"call {_VECTOR} {name}({_VECTOR} {a.text}, {_VECTOR} {b.text}, {_VECTOR} poison, i8 -1, i32 4)"


INSTRUCTIONS: dict[str, Callable[..., str]] = {"power_of_last_bits": _read_table, "scaled": _scale}


def instruction(builder: Builder, op: str, args: Sequence[Value]) -> Value:
    """The instructions take exactly one register, so values of other widths are cut or repeated to fit."""
    width, depth = builder.width, depth_of(args)

    def pure(text: str, wide: bool = True) -> Value:
        return builder.pure(text, "real", wide, depth)

    def shuffled(size: int, first: Value, second: Value, lanes: Sequence[int]) -> Value:
        order, vector = ", ".join(f"i32 {lane}" for lane in lanes), f"<{size} x double>"
        return pure(
            f"shufflevector {vector} {first.text}, {vector} {second.text}, <{len(lanes)} x i32> <{order}>"
        )

    def register(start: int) -> Value:
        lanes = [lane % width for lane in range(start, start + LANES)]
        return pure(
            INSTRUCTIONS[op](builder, *(shuffled(width, x, x, lanes) for x in map(builder.widen, args)))
        )

    if not args[0].wide:
        return pure(f"extractelement {_VECTOR} {register(0).text}, i64 0", wide=False)
    parts, size = [register(start) for start in range(0, width, LANES)], LANES
    while len(parts) > 1:
        parts = [shuffled(size, a, b, range(2 * size)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        size *= 2
    return shuffled(size, parts[0], parts[0], range(width))
