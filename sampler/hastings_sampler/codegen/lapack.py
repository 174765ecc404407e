"""The code that calls SciPy's BLAS and LAPACK.

Arrays lie by rows, so Fortran sees the transpose of each. A routine works in one buffer, which begins with a
copy of its first operand, and only reads the others.
"""

import ctypes
import importlib
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Literal, NamedTuple

from hastings_sampler.codegen.builder import Index, Value, as_value, literal
from hastings_sampler.codegen.instructions import instruction
from hastings_sampler.codegen.memory import Buffer, Memory, Slot
from hastings_sampler.threads import notice_libraries

# The columns that blocked algorithms take at a time.
_NARROW_PANEL, _PANEL, _WIDE_PANEL = 16, 32, 96


class Routine(NamedTuple):
    """The `attr` of a "routine" node."""

    # It takes a `Fortran`, the node's buffer, those of the operands after the first, and the flags.
    write: Callable[..., None]
    flags: tuple[bool, ...] = ()
    # Only this part of the first operand is computed, and zeros stand for the rest.
    triangle: Literal["upper", "lower"] | None = None


@cache
def _capsules() -> dict[str, object]:
    """SciPy is slow to import, and so is imported on first use."""
    modules = [importlib.import_module(f"scipy.linalg.cython_{name}") for name in ("blas", "lapack")]
    notice_libraries()
    return {name: capsule for module in modules for name, capsule in module.__pyx_capi__.items()}


def _address(name: str) -> int:
    capsule, api, types = _capsules()[name], ctypes.pythonapi, ctypes.PYFUNCTYPE
    signature = types(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    pointer = types(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    return int(pointer(capsule, signature))


class Fortran:
    def __init__(self, memory: Memory) -> None:
        self.memory, self.builder = memory, memory.builder
        self._failures = self._reference(0)

    def __call__(self, name: str, flags: str, *arguments: Index | float) -> None:
        """Each letter of `flags` is one of the first arguments."""
        letters = [as_value(ord(letter)) for letter in flags]
        pointers = ", ".join(f"ptr {self._reference(each).text}" for each in (*letters, *arguments))
        address = self.memory.slot(Slot("size", _address(name)))
        function = self.builder.assign(f"inttoptr i64 {address.text} to ptr", "pointer", False)
        self.builder.emit(f"call void {function.text}({pointers})")

    def _reference(self, argument: Index | float) -> Value:
        """A letter or a 32-bit integer is the first bytes of a 64-bit one."""
        if isinstance(argument, int):
            argument = as_value(self.memory.size(argument))
        value = argument if isinstance(argument, Value) else literal(argument, "real")
        if value.kind == "pointer":
            return value
        cell = self.builder.allocate("i64")
        self.builder.emit(f"store {self.builder.typed(value)}, ptr {cell.text}")
        return cell

    def at(self, matrix: Buffer, row: Index = 0, column: Index = 0) -> tuple[Value, int]:
        """The address of an element, and the length of a row."""
        flat = self.memory.ravel([row, column], matrix.shape) if len(matrix.shape) == 2 else row
        return self.memory.offset(matrix.address, flat), matrix.shape[-1]

    def work(self, cells: int) -> tuple[Value, int]:
        return self.at(self.memory.allocate((cells,), "real", False))

    def checked(self, name: str, flags: str, *arguments: Index | float) -> None:
        """A call that takes LAPACK's `info` too, and whose failure leaves no result."""
        builder, info = self.builder, self._reference(0)
        self(name, flags, *arguments, info)
        either = builder.binary("or", self._read(info), self._read(self._failures))
        builder.emit(f"store {builder.typed(either)}, ptr {self._failures.text}")

    def failed(self) -> Value:
        return self.builder.binary("icmp ne", self._read(self._failures), 0, "boolean")

    def _read(self, cell: Value) -> Value:
        return self.builder.assign(f"load i64, ptr {cell.text}", "integer", False)

    def panels(self, start: Index, stop: Index, most: int) -> Iterator[tuple[Index, Index, Index]]:
        """The first index, the width and the end of each."""
        builder = self.builder
        with builder.loop(length := builder.binary("sub", stop, start), most) as (done, _):
            width = instruction(
                builder, "at_most", [builder.binary("sub", length, done), as_value(most)], "integer"
            )
            yield builder.add(start, done), width, builder.add(builder.add(start, done), width)


def _turned(flipped: bool) -> str:
    return "T" if flipped else "N"


def product(call: Fortran, c: Buffer, a: Buffer, b: Buffer, *flipped: bool) -> None:
    flags, inner = _turned(flipped[1]) + _turned(flipped[0]), a.shape[not flipped[0]]
    call("dgemm", flags, *c.shape[::-1], inner, 1.0, *call.at(b), *call.at(a), 0.0, *call.at(c))


def gram(call: Fortran, c: Buffer, a: Buffer, flipped: bool) -> None:
    """a a', in half the work of a product."""
    size, builder = c.shape[0], call.builder
    call("dsyrk", "U" + _turned(not flipped), size, a.shape[not flipped], 1.0, *call.at(a), 0.0, *call.at(c))
    with builder.loop(call.memory.size(size)) as (row, _):
        call("dcopy", "", row, call.at(c, row)[0], 1, *call.at(c, 0, row))


def cholesky(call: Fortran, a: Buffer) -> None:
    """From the upper triangle to the factor's transpose.

    Right-looking by wide panels, and left-looking by narrow ones within them. That leaves more of the work to
    products than OpenBLAS's own `dpotrf` does, and takes about four fifths of its time.
    """
    size, minus, at = call.memory.size(a.shape[0]), partial(call.builder.binary, "sub"), partial(call.at, a)
    for top, height, bottom in call.panels(0, size, _WIDE_PANEL):
        for first, width, end in call.panels(top, bottom, _NARROW_PANEL):
            above, corner, inner = at(top, first), at(first, first), minus(width, 1)
            call(
                "dgemm",
                "NT",
                minus(size, first),
                width,
                minus(first, top),
                -1.0,
                *above,
                *above,
                1.0,
                *corner,
            )
            call("dlaset", "U", inner, inner, 0.0, 0.0, *at(call.builder.add(first, 1), first))
            call.checked("dpotrf", "L", width, *corner)
            call("dtrsm", "RLTN", minus(size, end), width, 1.0, *corner, *at(first, end))
        call("dsyrk", "LN", minus(size, bottom), height, -1.0, *at(top, bottom), 1.0, *at(bottom, bottom))


def solve_triangle(call: Fortran, b: Buffer, a: Buffer, lower: bool, flipped: bool, by_columns: bool) -> None:
    """With a triangle of `a`, or of its transpose if `flipped`. `by_columns`, b holds a transpose too."""
    half = "U" if lower != flipped else "L"
    if len(b.shape) == 1:
        call("dtrsv", f"{half}{_turned(not flipped)}N", b.shape[0], *call.at(a), b.address, 1)
        return
    flags = f"{'L' if by_columns else 'R'}{half}{_turned(flipped != by_columns)}N"
    call("dtrsm", flags, *b.shape[::-1], 1.0, *call.at(a), *call.at(b))


def cholesky_cotangent(call: Fortran, s: Buffer, u: Buffer) -> None:
    """From the lower triangle of C to that of the symmetric S with tril(S L) = tril(C), where u is L'.

    By panels from the last, with S21 = (C21 - S22 L21) L11^-1. That takes the 2 n^3 / 3 operations of an
    inverse, which S is where C is diag(1 / L), and nearly all of them are in products.
    """
    size, builder, at = s.shape[0], call.builder, call.at
    most = _PANEL if size < 8 * _WIDE_PANEL else _WIDE_PANEL
    products = call.memory.allocate((most, size), "real", False)
    for done, width, after in call.panels(0, call.memory.size(size), most):
        end, first = (builder.binary("sub", call.memory.size(size), count) for count in (done, after))
        s11, s21, l11, l21 = at(s, first, first), at(s, end, first), at(u, first, first), at(u, first, end)
        call("dsymm", "LU", done, width, 1.0, *at(s, end, end), *l21, 0.0, *at(products))
        with builder.loop(width) as (j, _):
            call("daxpy", "", done, -1.0, at(products, j)[0], 1, *at(s, end, builder.add(first, j)))
        call("dtrsm", "LLTN", width, done, 1.0, *l11, *s21)
        call("dgemm", "TT", width, width, done, -1.0, *l21, *s21, 1.0, *s11)
        _corner_cotangent(call, s, u, end, width)


def _corner_cotangent(call: Fortran, s: Buffer, u: Buffer, end: Index, width: Index) -> None:
    """The same by columns. Murray's closed form loses far more digits where L is nearly singular."""
    builder, at = call.builder, call.at
    with builder.loop(width) as (done, _):
        after = builder.binary("sub", end, done)
        j = builder.add(after, -1)
        pivot = call.memory.load(u, call.memory.ravel([j, j], u.shape))
        plus, minus = (builder.binary("fdiv", literal(sign, "real"), pivot) for sign in (1.0, -1.0))
        call("dsymv", "U", done, minus, *at(s, after, after), at(u, j, after)[0], 1, plus, *at(s, after, j))
        call("dgemm", "NN", 1, 1, done, minus, *at(s, after, j), *at(u, j, after), plus, *at(s, j, j))


def lu(call: Fortran, table: Buffer) -> None:
    """The factors of the transpose, over a row of 32-bit pivots. A singular matrix is no failure."""
    size = table.shape[1]
    call("dgetrf", "", size, size, *call.at(table), call.at(table, size)[0], 0)


def solve_lu(call: Fortran, b: Buffer, table: Buffer, flipped: bool) -> None:
    """Each row of b is a right side."""
    (count, size), pivots = b.shape, call.at(table, table.shape[1])[0]
    call("dgetrs", _turned(not flipped), size, count, *call.at(table), pivots, *call.at(b), 0)


def invert(call: Fortran, table: Buffer) -> None:
    """What `lu` made becomes the inverse."""
    size = table.shape[1]
    work = call.work(2 * _PANEL * size)
    call.checked("dgetri", "", size, *call.at(table), call.at(table, size)[0], *work)


def qr(call: Fortran, table: Buffer) -> None:
    """From a transpose to that of Q, over a row that begins with R's diagonal."""
    width, height = table.shape[0] - 1, table.shape[1]
    scales, work = call.work(width)[0], call.work(2 * _PANEL * width)
    call("dgeqrf", "", height, width, *call.at(table), scales, *work, 0)
    call("dcopy", "", width, table.address, height + 1, call.at(table, width)[0], 1)
    call("dorgqr", "", height, width, width, *call.at(table), scales, *work, 0)


def eigen(call: Fortran, table: Buffer, vectors: bool) -> None:
    """The eigenvectors as rows, over the eigenvalues."""
    size = table.shape[1]
    work = *call.work((2 * size * vectors + 2 * _PANEL + 6) * size), *call.work(5 * size + 3)
    values = call.at(table, size)[0]
    call.checked("dsyevd", "VL" if vectors else "NL", size, *call.at(table), values, *work)


def svd(call: Fortran, table: Buffer, vectors: bool) -> None:
    """For a matrix that isn't wide: what is left of it, over U, over V', over the singular values."""
    width, at = table.shape[1], call.at
    height = (table.shape[0] - 1 - width) // 2
    results = at(table, 2 * height + width)[0], *at(table, 2 * height), *at(table, height)
    work = *call.work(4 * width**2 * vectors + 2 * _PANEL * (height + width)), call.work(8 * width)[0]
    call.checked("dgesdd", "S" if vectors else "N", width, height, *at(table), *results, *work)
