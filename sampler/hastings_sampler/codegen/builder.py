"""Writes one LLVM function as text, putting each pure instruction outside every loop that it can leave.

Text is several times quicker to make than llvmlite's objects. Only numbers and our own names go into it.
"""

import struct
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

from hastings_sampler.pausing import pause

_TYPES = {"real": "double", "integer": "i64", "boolean": "i1", "pointer": "ptr"}


class Value(NamedTuple):
    text: str
    kind: str
    # A vector, or one value that stands for all lanes.
    wide: bool = False
    # How many loops enclose its definition.
    depth: int = 0
    # For a vector of consecutive integers, the first of them.
    first: "Value | int | None" = None
    # In a loop that is unrolled and jammed, its value in each of the iterations taken together.
    parts: tuple["Value", ...] = ()


# An integer, where Python's are known as the code is written.
Index = Value | int


def literal(value: float | int | bool, kind: str) -> Value:
    if kind == "real":
        return Value(f"0x{struct.pack('>d', value).hex()}", kind)
    return Value(str(int(value) if kind == "integer" else bool(value)).lower(), kind)


def as_value(index: Index) -> Value:
    return Value(str(index), "integer") if isinstance(index, int) else index


def as_index(index: Index) -> Index:
    """A literal as Python's integer, so that addresses made from it are constant too."""
    return int(index.text) if not isinstance(index, int) and index.text.isdigit() else index


def depth_of(indices: Sequence[Index]) -> int:
    depth = 0
    for index in indices:
        if not isinstance(index, int) and index.depth > depth:
            depth = index.depth
    return depth


def jam(parts: Sequence[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    return Value("", parts[0].kind, parts[0].wide, depth_of(parts), parts=tuple(parts))


def unjammed(values: Sequence[Value]) -> list[list[Value]]:
    """The values in each iteration of a jam. One that isn't a jam is the same in all."""
    count = max(len(value.parts) for value in values) or 1
    return [[value.parts[part] if value.parts else value for value in values] for part in range(count)]


@cache
def _intrinsic(name: str, returns: str, *types: str) -> tuple[str, str]:
    """Its type and name, and its declaration."""
    function = f"{returns} @llvm.{name}.{''.join(filter(str.isalnum, ''.join([returns, *types])))}"
    return function, f"declare {function}({', '.join(types)})"


@dataclass
class Frame:
    lines: list[str] = field(default_factory=list)
    # Values already made here, by whatever describes them.
    known: dict[Hashable, Value] = field(default_factory=dict)
    # Those of the function that this frame is the whole body of, if it is.
    allocations: list[str] = field(default_factory=list)
    # The depth of that body.
    floor: int = 0


class Builder:
    def __init__(self, width: int, vector: int) -> None:
        # The lanes of a wide value, and those of one of the machine's registers.
        self.width, self.vector = width, vector
        self.frames = [Frame()]
        self._types = {kind: (name, f"<{width} x {name}>") for kind, name in _TYPES.items()}
        self.declarations: dict[str, None] = {}
        # Whether the code being written hardly ever runs, and so had better be short than quick.
        self.cold = False
        # Every value that has a name, by it.
        self.values: dict[str, Value] = {}
        self._names = 0

    @property
    def depth(self) -> int:
        return len(self.frames) - 1

    @property
    def floor(self) -> int:
        """The depth at which the function being written begins."""
        return self.frames[-1].floor

    def type(self, kind: str, wide: bool) -> str:
        return self._types[kind][wide]

    def typed(self, value: Value) -> str:
        return f"{self._types[value.kind][value.wide]} {value.text}"

    def name(self) -> str:
        pause()
        self._names += 1
        return f"v{self._names}"

    def _named(self, kind: str, wide: bool, depth: int) -> Value:
        self._names += 1
        name = f"%v{self._names}"
        value = self.values[name] = Value(name, kind, wide, depth)
        return value

    def emit(self, line: str) -> None:
        """An instruction with an effect, which stays where it is."""
        self.frames[-1].lines.append(line)

    def assign(self, instruction: str, kind: str, wide: bool) -> Value:
        """An instruction with a result, which stays where it is."""
        value = self._named(kind, wide, self.depth)
        self.emit(f"{value.text} = {instruction}")
        return value

    def pure(self, instruction: str, kind: str, wide: bool, depth: int) -> Value:
        """An instruction whose result can't change within the frame at `depth`."""
        frame = self.frames[depth]
        value = frame.known.get(instruction)
        if value is None:
            value = frame.known[instruction] = self._named(kind, wide, depth)
            frame.lines.append(f"{value.text} = {instruction}")
        return value

    def call(self, name: str, returns: str, args: Sequence[Value]) -> str:
        """The instruction that calls an LLVM intrinsic."""
        function, declaration = _intrinsic(name, returns, *[self.type(arg.kind, arg.wide) for arg in args])
        self.declarations[declaration] = None
        return f"call {function}({', '.join(map(self.typed, args))})"

    def allocate(self, allocated: str) -> Value:
        value = self._named("pointer", False, self.floor)
        self.frames[self.floor].allocations.append(f"{value.text} = alloca {allocated}, align 64")
        return value

    def widen(self, value: Value) -> Value:
        if value.wide:
            return value
        if not value.text.startswith("%"):
            return Value(f"splat ({self.typed(value)})", value.kind, True)
        vector = self.type(value.kind, True)
        one = self.pure(
            f"insertelement {vector} poison, {self.typed(value)}, i64 0", value.kind, True, value.depth
        )
        shuffle = f"shufflevector {self.typed(one)}, {vector} poison, <{self.width} x i32> zeroinitializer"
        return self.pure(shuffle, value.kind, True, value.depth)

    def alike(self, values: Sequence[Value]) -> Sequence[Value]:
        """All wide if any is."""
        for value in values:
            if value.wide != values[0].wide:
                return [self.widen(each) for each in values]
        return values

    def lane_numbers(self) -> Value:
        return Value(f"<{', '.join(f'i64 {lane}' for lane in range(self.width))}>", "integer", True, 0, 0)

    def binary(self, instruction: str, a: Index, b: Index, kind: str | None = None) -> Value:
        pair = [as_value(a), as_value(b)]
        if pair[0].parts or pair[1].parts:
            return jam([self.binary(instruction, a, b, kind) for a, b in unjammed(pair)])
        a, b = self.alike(pair)
        return self.pure(
            f"{instruction} {self.typed(a)}, {b.text}", kind or a.kind, a.wide, max(a.depth, b.depth)
        )

    def add(self, a: Index, b: Index) -> Index:
        a, b = as_index(a), as_index(b)
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        if a == 0 or b == 0:
            return b if a == 0 else a
        if as_value(a).parts or as_value(b).parts:
            return jam([as_value(self.add(*pair)) for pair in unjammed([as_value(a), as_value(b)])])
        total = self.binary("add", a, b)
        for run, other in ((as_value(a), b), (as_value(b), a)):
            if run.first is not None and not as_value(other).wide:
                return total._replace(first=self.add(run.first, other))
        return total

    def multiply(self, a: Index, b: Index) -> Index:
        a, b = as_index(a), as_index(b)
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if as_value(a).parts:
            return jam([as_value(self.multiply(part, b)) for part in as_value(a).parts])
        return 0 if a == 0 else a if b == 1 else self.binary("mul", a, b)

    def any_lane(self, condition: Value) -> Value:
        if not condition.wide:
            return condition
        return self.assign(self.call("vector.reduce.or", "i1", [condition]), "boolean", False)

    @contextmanager
    def outside(self, depth: int) -> Iterator[None]:
        """What is written meanwhile goes before the open loops deeper than `depth`."""
        inner = self.frames[depth + 1 :]
        del self.frames[depth + 1 :]
        yield
        self.frames += inner

    @contextmanager
    def _frame(self) -> Iterator[None]:
        self.frames.append(Frame(floor=self.floor))
        yield
        lines = self.frames.pop().lines
        self.frames[-1].lines += lines

    @contextmanager
    def apart(self) -> Iterator[Frame]:
        """A frame that the caller makes a function of. What doesn't depend on it is still hoisted."""
        self.frames.append(Frame(floor=len(self.frames)))
        yield self.frames[-1]
        self.frames.pop()

    def leave_unless(self, condition: Value, end: str, chance: float | None = None) -> None:
        """The `chance` of staying tells LLVM which code has the first claim to registers."""
        label = self.name()
        odds = "" if chance is None else f"i32 {round(100 * chance)}, i32 {round(100 - 100 * chance)}"
        weights = odds and f', !prof !{{!"branch_weights", {odds}}}'
        self.emit(f"br {self.typed(condition)}, label %{label}, label %{end}{weights}\n{label}:")

    @contextmanager
    def only_if(self, condition: Value, chance: float) -> Iterator[tuple[Value, str]]:
        """A `loop` of one iteration or none."""
        end = self.name()
        with self._frame():
            self.leave_unless(condition, end, chance)
            yield self.assign("add i64 0, 0", "integer", False), end
            self.emit(f"br label %{end}\n{end}:")

    @contextmanager
    def loop(self, stop: Index, step: int = 1) -> Iterator[tuple[Value, str]]:
        """Gives the index, and the label that leaves the loop."""
        before, head, latch, end, after = (self.name() for _ in range(5))
        with self._frame():
            index = self._named("integer", False, self.depth)
            self.leave_unless(self.binary("icmp sgt", stop, 0, "boolean"), end)
            self.emit(f"br label %{before}\n{before}:\nbr label %{head}\n{head}:")
            self.emit(f"{index.text} = phi i64 [0, %{before}], [%{after}, %{latch}]")
            yield index, end
            self.emit(f"br label %{latch}\n{latch}:\n%{after} = add nuw nsw i64 {index.text}, {step}")
            again = self.assign(f"icmp slt i64 %{after}, {as_value(stop).text}", "boolean", False)
            self.emit(f"br i1 {again.text}, label %{head}, label %{end}\n{end}:")

    def function(self, signature: str) -> str:
        body = self.frames[0]
        return "\n".join([f"define {signature} nounwind {{", *body.allocations, *body.lines, "}"])
