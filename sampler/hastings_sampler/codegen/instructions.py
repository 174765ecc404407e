"""The instruction for each primitive operation, by the kind of its operands."""

from collections.abc import Sequence

from hastings_sampler.codegen import avx512
from hastings_sampler.codegen.builder import Builder, Value, depth_of, jam, literal, unjammed

# Each row has the instruction for reals, then that for integers and booleans. "@" marks an intrinsic.
INSTRUCTIONS = {
    "add": ("fadd", "add"),
    "subtract": ("fsub", "sub"),
    "multiply": ("fmul", "mul"),
    "divide": ("fdiv", ""),
    "multiply_add": ("@fmuladd", ""),
    "negative": ("fneg", "sub"),
    "absolute": ("@fabs", "@abs"),
    "sqrt": ("@sqrt", ""),
    "floor": ("@floor", ""),
    "less": ("fcmp olt", "icmp slt"),
    "less_equal": ("fcmp ole", "icmp sle"),
    "equal": ("fcmp oeq", "icmp eq"),
    "bitwise_and": ("", "and"),
    "bitwise_or": ("", "or"),
    "bitwise_xor": ("", "xor"),
    "invert": ("", "xor"),
    "shift_left": ("", "shl"),
    "shift_right": ("", "lshr"),
    "at_least": ("", "@smax"),
    "at_most": ("", "@smin"),
    "where": ("select", "select"),
    "convert": ("", ""),
    "reinterpret": ("bitcast", "bitcast"),
}
PRIMITIVES = frozenset({*INSTRUCTIONS, *avx512.INSTRUCTIONS})
_CONVERSIONS = {
    ("real", "integer"): "fptosi",
    ("integer", "real"): "sitofp",
    ("boolean", "integer"): "zext",
    ("boolean", "real"): "uitofp",
}


def instruction(builder: Builder, op: str, operands: Sequence[Value], kind: str) -> Value:
    """The result, of this kind, of a primitive operation."""
    if any(operand.parts for operand in operands):
        return jam([instruction(builder, op, parts, kind) for parts in unjammed(operands)])
    args = list(builder.alike(operands))
    if op in avx512.INSTRUCTIONS:
        return avx512.instruction(builder, op, args)
    wide, depth, given = args[0].wide, depth_of(args), args[0].kind
    name = _CONVERSIONS[given, kind] if op == "convert" else INSTRUCTIONS[op][given != "real"]
    if op == "invert":
        return builder.binary(name, args[0], literal(-1, given))
    if op == "negative" and given != "real":
        return builder.binary(name, 0, args[0])
    if name.startswith("@"):
        flags = [literal(False, "boolean")] if name == "@abs" else []
        text = builder.call(name[1:], builder.type(kind, wide), args + flags)
    elif op in ("convert", "reinterpret"):
        text = f"{name} {builder.typed(args[0])} to {builder.type(kind, wide)}"
    elif len(args) == 2:
        return builder.binary(name, args[0], args[1], kind)
    else:
        text = f"{name} {', '.join(map(builder.typed, args))}"
    result = builder.pure(text, kind, wide, depth)
    # Out of range, this gives LLVM's poison, which would slip through the clamping of an index.
    return builder.pure(f"freeze {builder.typed(result)}", kind, wide, depth) if name == "fptosi" else result
