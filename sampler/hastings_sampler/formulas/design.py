"""From terms to the columns of a design, by R's rule for contrasts, and how much each column can tell."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import product

import numpy as np

from hastings_sampler.formulas.frame import Frame, operand
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.formulas.predictors import Factor, Regressor, factor, is_factor, numeric
from hastings_sampler.formulas.terms import Term, Terms
from hastings_sampler.graph import Array

# A column is collinear if those before it leave no more than this share of its spread, as in R.
_TOLERANCE = 1e-7
_BLOCK_ROWS = 4096


class Designer:
    """Reads each variable once, though fixed and group effects may share it."""

    def __init__(self, frame: Frame) -> None:
        self.frame = frame
        self.variables: dict[Tree, Factor | list[Regressor]] = {}
        self._width = 0

    def _variable(self, tree: Tree) -> Factor | list[Regressor]:
        if tree not in self.variables:
            found = factor(tree, self.frame) if is_factor(tree, self.frame) else numeric(tree, self.frame)
            if isinstance(found, Factor) and len(found.levels) < 2:
                raise tree.fault(f"{found.label} is constant, so nothing can be learnt from it.")
            self.variables[tree] = found
        return self.variables[tree]

    def columns(self, terms: Terms) -> Iterator[tuple[Regressor, Tree]]:
        """Each with the variable to blame for it.

        A factor has no column for its first level if the rest of its term lies within an earlier term.
        Without an intercept, the first factor has them all (Chambers and Hastie, 1992).
        """
        has_constant, holding = terms.intercept, dict[Tree, set[Term]]()
        for term in terms.terms:
            codings = []
            for tree in term:
                margin = [holding.get(other, set()) for other in term if other != tree]
                contrasts = has_constant and (not margin or bool(set.intersection(*margin)))
                has_constant |= isinstance(variable := self._variable(tree), Factor)
                codings.append((variable, contrasts))
            self._allow(term[-1], math.prod(_count(*coding) for coding in codings))
            parts = [
                v.regressors(contrasts=contrasts) if isinstance(v, Factor) else v for v, contrasts in codings
            ]
            yield from ((_multiplied(each[::-1]), term[-1]) for each in product(*parts[::-1]))
            for tree in term:
                holding.setdefault(tree, set()).add(term)

    def _allow(self, tree: Tree, columns: int) -> None:
        self._width, limits = self._width + columns, self.frame.limits
        if self._width > limits.max_dimensions or self._width * self.frame.rows > limits.max_elements:
            raise tree.fault(
                f"With an indicator for each level, the design has {self._width:,} columns: past the limits. "
                "A factor with many levels can be a group, as in `(1 | name)`."
            )


def _count(variable: Factor | list[Regressor], contrasts: bool) -> int:
    return len(variable.levels) - contrasts if isinstance(variable, Factor) else len(variable)


def _multiplied(regressors: Sequence[Regressor]) -> Regressor:
    labels, texts, values = zip(*regressors, strict=True)
    text = " * ".join(map(operand, texts)) if len(regressors) > 1 else texts[0]
    return Regressor("_".join(labels), text, reduce(np.multiply, values))


def distinct_names(labels: Sequence[str]) -> list[str]:
    """As names in the language. One that is taken gains its position."""
    names: dict[str, None] = {}
    for label in labels:
        name = re.sub(r"\W+", "_", label)[:150]
        while name in names:
            name = f"{name}_{len(names)}"
        names[name] = None
    return list(names)


class CollinearError(ValueError):
    """A column is a linear combination of others, which are given by their positions."""

    def __init__(self, column: int, others: Sequence[int]) -> None:
        self.column, self.others = column, others


@np.errstate(all="ignore")
def spreads(columns: Sequence[Array], *, centred: bool) -> Array:
    """Each column's root mean square, about its mean if `centred`. NaN if that is 0, or too extreme."""
    found = np.array([np.std(x) if centred else np.sqrt(np.mean(np.square(x, dtype=float))) for x in columns])
    varies = np.array([not centred or x.min() < x.max() for x in columns], bool)
    return np.where(varies & (found > 1e-150) & (found < 1e150), found, np.nan)


def unit_errors(columns: Sequence[Array], *, intercept: bool) -> Array:
    """The coefficients' standard errors from one row with unit noise: the roots of n diag((X'X)^-1).

    No coefficient is larger than this times the root mean square of the linear predictor, however the columns
    are centred or correlated. The intercept's comes first. Raises CollinearError.
    """
    rows, width = len(columns[0]), len(columns)
    means = np.array([x.mean() if intercept else 0.0 for x in columns])
    scales, triangle = spreads(columns, centred=intercept), np.zeros((min(rows + 1, width), width))
    for first in range(0, rows, step := max(_BLOCK_ROWS, 4 * width)):
        block = (np.array([x[first : first + step] for x in columns]).T - means) / (scales * math.sqrt(rows))
        triangle = np.asarray(np.linalg.qr(np.vstack([triangle, block]), mode="r"))
    for column in np.flatnonzero(abs(np.diag(triangle)) < _TOLERANCE)[:1]:
        weights = np.linalg.solve(triangle[:column, :column], triangle[:column, column])
        raise CollinearError(int(column), np.flatnonzero(abs(weights) > 1e-6).tolist())
    inverse = np.linalg.inv(triangle) / scales[:, None]
    errors = np.linalg.norm(inverse, axis=1)
    return np.append(math.hypot(1, np.linalg.norm(means @ inverse)), errors) if intercept else errors
