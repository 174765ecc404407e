"""`exp` and `log` in fewer instructions, with those that read a table, or take a float apart or scale it."""

from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import NamedTuple

import numpy as np

from hastings_sampler.codegen.builder import Builder, Value, depth_of, literal
from hastings_sampler.graph import Node, multiply_add
from hastings_sampler.graph.elementwise import Elementwise
from hastings_sampler.graph.exponential import LN2_HIGH, LN2_LOW, ROUNDER, horner, join_log, polynomial
from hastings_sampler.graph.functions.pieces import at_least, at_most

LANES = 8
_VECTOR, _INDICES = f"<{LANES} x double>", f"<{LANES} x i64>"
_POWERS = np.array([float(2 ** (Decimal(sixteenths) / 16)) for sixteenths in range(16)])
# Chebyshev fits: (exp(r) - 1 - r) / r^2 for |r| <= log(2) / 32, and 2^r for r from 0 to 1/16.
_SERIES = (0.5, 0.16666666665301144, 0.041666666664959766, 0.008333449724528355, 0.0013889034377693012)
_BASE_TWO = (
    1.0,
    0.6931471805599448,
    0.24022650695962044,
    0.0555041085678426,
    0.009618135722740813,
    0.0013331520045529266,
    0.00015692444190046448,
)
# As in `join_log`, for s from -1/7 to 1/5.
_LOG = (
    0.6666666666666666,
    0.400000000000078,
    0.2857142856733919,
    0.22222223037807243,
    0.18181738454723026,
    0.15388834677801916,
    0.1321036048513262,
    0.13604015707124079,
)


class _Intrinsic(NamedTuple):
    name: str
    # Typed, with `{0}` and `{1}` for the operands.
    arguments: tuple[str, ...]
    takes_bits: bool = False


INSTRUCTIONS: dict[str, _Intrinsic] = {}
_FIRST, _SECOND = f"{_VECTOR} {{0}}", f"{_VECTOR} {{1}}"
# Every lane, and the usual rounding.
_UNMASKED = (f"{_VECTOR} poison", "i8 -1", "i32 4")


def _primitive(name: str, *arguments: str, takes_bits: bool = False) -> Elementwise:
    """An operation that only these expansions use, and so only a kernel computes."""
    name = f"@llvm.x86.avx512.{name}.pd.512"
    INSTRUCTIONS[name] = _Intrinsic(name, arguments, takes_bits)
    return Elementwise(name, NotImplemented)


def _register(values: Iterable[float]) -> str:
    listed = ", ".join(f"double {literal(value, 'real').text}" for value in values)
    return f"{_VECTOR} <{listed}>"


# 2^(j / 16), for the j in a number's last four bits.
_power_of_last_bits = _primitive(
    "vpermi2var", _register(_POWERS[:8]), f"{_INDICES} {{0}}", _register(_POWERS[8:]), takes_bits=True
)
# a 2^floor(b).
_scaled = _primitive("mask.scalef", _FIRST, _SECOND, *_UNMASKED)
# What is left above the next multiple of 1/16 down, and 0 for an infinity.
_above_sixteenth = _primitive("mask.reduce", _FIRST, "i32 73", *_UNMASKED)
_sum_rounded_down = _primitive("add", _FIRST, _SECOND, "i32 9")
# The m of x = m 2^k with 3/4 <= m < 3/2, or NaN below 0; and floor(log2(|x|)).
_mantissa = _primitive("mask.getmant", _FIRST, "i32 15", *_UNMASKED)
_exponent = _primitive("mask.getexp", _FIRST, *_UNMASKED)


def _exp_of_negative(x: Node) -> Node:
    x = at_least(x, -746.0)
    shifted = multiply_add(x, 1 / np.log(2), ROUNDER / 16)
    n = shifted - ROUNDER / 16
    r = multiply_add(n, -LN2_LOW, multiply_add(n, -LN2_HIGH, x))
    power = _power_of_last_bits(shifted)
    return _scaled(multiply_add(multiply_add(r * r, polynomial(r, _SERIES), r), power, power), n)


def _exp_of_rounded(x: Node) -> Node:
    twos = x * (1 / np.log(2))
    power = _power_of_last_bits(_sum_rounded_down(twos, ROUNDER / 16))
    return _scaled(horner(_above_sixteenth(twos), _BASE_TWO) * power, twos)


def _twos(x: Node) -> Node:
    """The k of x = m 2^k. It is infinite at 0 and at infinity, and NaN below 0."""
    return _exponent(x) - _exponent(_mantissa(x))


def _log(x: Node) -> Node:
    m = _mantissa(x)
    return join_log(m - 1.0, _twos(x), _LOG)


EXPANSIONS: dict[str, Callable[..., Node]] = {
    "exp": lambda x: _exp_of_negative(at_most(x, 710.0)),
    "exp_of_negative": _exp_of_negative,
    "exp_of_rounded": _exp_of_rounded,
    "exp_of_rounded_negative": _exp_of_rounded,
    "log": _log,
    "log_factor": _mantissa,
    "log_twos": _twos,
}


def _call(builder: Builder, op: str, registers: Sequence[Value]) -> str:
    name, arguments, takes_bits = INSTRUCTIONS[op]
    if takes_bits:
        registers = [
            builder.pure(f"bitcast {_VECTOR} {x.text} to {_INDICES}", "integer", True, x.depth)
            for x in registers
        ]
    types = [each[: each.find(">") + 1] or each.split()[0] for each in arguments]
    builder.declarations[f"declare {_VECTOR} {name}({', '.join(types)})"] = None
    return f"call {_VECTOR} {name}({', '.join(arguments).format(*(x.text for x in registers))})"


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
        return pure(_call(builder, op, [shuffled(width, x, x, lanes) for x in map(builder.widen, args)]))

    if not args[0].wide:
        return pure(f"extractelement {_VECTOR} {register(0).text}, i64 0", wide=False)
    parts, size = [register(start) for start in range(0, width, LANES)], LANES
    while len(parts) > 1:
        parts = [shuffled(size, a, b, range(2 * size)) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        size *= 2
    return shuffled(size, parts[0], parts[0], range(width))
