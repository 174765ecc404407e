"""Stan's types, without sizes or constraints.

Every value is held as reals. Vectors and row vectors have one axis, and an array's axes come first.
"""

from collections.abc import Sequence
from typing import NamedTuple

_AXES = {"vector": 1, "row_vector": 1, "matrix": 2}
# The words that declare a variable: the type that each gives, and how many sizes it may take.
DECLARED: dict[str, tuple[str, tuple[int, ...]]] = {
    **{name: (name, (_AXES.get(name, 0),)) for name in ("int", "real", *_AXES)},
    **dict.fromkeys(
        ("simplex", "unit_vector", "sum_to_zero_vector", "ordered", "positive_ordered"), ("vector", (1,))
    ),
    **dict.fromkeys(("corr_matrix", "cov_matrix", "cholesky_factor_corr"), ("matrix", (1,))),
    **dict.fromkeys(
        ("sum_to_zero_matrix", "row_stochastic_matrix", "column_stochastic_matrix"), ("matrix", (2,))
    ),
    "cholesky_factor_cov": ("matrix", (1, 2)),
    **dict.fromkeys(("complex", "complex_vector", "complex_row_vector", "complex_matrix"), ("complex", ())),
}


class Type(NamedTuple):
    # int, real, vector, row_vector, matrix, tuple, function or void.
    base: str
    # The array dimensions around it.
    dims: int = 0
    # A tuple's elements.
    parts: tuple["Type", ...] = ()

    @property
    def axes(self) -> int:
        return self.dims + _AXES.get(self.base, 0)

    @property
    def is_scalar(self) -> bool:
        return self in (INT, REAL)

    @property
    def element(self) -> "Type":
        """Without its array dimensions."""
        return self._replace(dims=0)

    @property
    def real(self) -> "Type":
        """With reals in place of integers."""
        return self._replace(base="real") if self.base == "int" else self

    @property
    def leaves(self) -> list[tuple[str, "Type"]]:
        """The arrays that hold it, with paths such as `.2.1`. An array of tuples is a tuple of arrays."""
        numbered = enumerate((part.array(self.dims) for part in self.parts), 1)
        return [(f".{n}{path}", leaf) for n, part in numbered for path, leaf in part.leaves] or [("", self)]

    def array(self, dims: int = 1) -> "Type":
        """With more array dimensions, or fewer if `dims` is negative."""
        return self._replace(dims=self.dims + dims)

    def __str__(self) -> str:
        base = f"tuple({', '.join(map(str, self.parts))})" if self.parts else self.base
        return f"array[{',' * (self.dims - 1)}] {base}" if self.dims else base


INT, REAL, VECTOR, ROW_VECTOR, MATRIX, FUNCTION, VOID = map(
    Type, ("int", "real", "vector", "row_vector", "matrix", "function", "void")
)


def promotions(given: Type, wanted: Type) -> int | None:
    """How many of its integers must become reals for a value to have the wanted type. None if it can't."""
    if given == wanted:
        return 0
    if given.parts and given.dims == wanted.dims and len(given.parts) == len(wanted.parts):
        return total_promotions(given.parts, wanted.parts)
    return 1 if given.real == wanted else None


def total_promotions(given: Sequence[Type], wanted: Sequence[Type]) -> int | None:
    counts = [promotions(*pair) for pair in zip(given, wanted, strict=False)]
    return None if None in counts or len(given) != len(wanted) else sum(filter(None, counts))


def common_type(types: Sequence[Type]) -> Type | None:
    """The narrowest type to which all of these promote."""
    first = types[0]
    if first.parts and all((each.dims, len(each.parts)) == (first.dims, len(first.parts)) for each in types):
        parts = [common_type(column) for column in zip(*(each.parts for each in types), strict=True)]
        return None if None in parts else first._replace(parts=tuple(filter(None, parts)))
    if len(set(types)) == 1:
        return first
    return first.real if len({each.real for each in types}) == 1 else None
