"""What each variable of a formula is: a factor, or one or more columns of numbers."""

import re
import unicodedata
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hastings_sampler.caching import cached_property
from hastings_sampler.errors import suggest
from hastings_sampler.formulas.frame import Frame, literal, operand
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.graph import Array

_MOST_DEGREE = 20
_TRUTHS = (("true", "yes", "y", "t", "1"), ("false", "no", "n", "f", "0"))
_SIGN_WORDS = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "is", "!=": "not"}
_LEVEL_SIGNS = _SIGN_WORDS | {"+": "plus", "-": "minus", "=": "eq", ".": "point", "/": "slash"}


class Regressor(NamedTuple):
    """A column of a design: its part of a coefficient's name, its expression in the language, its values."""

    label: str
    text: str
    values: Array


@dataclass(frozen=True)
class Factor:
    """Its levels are those that occur. The first is the baseline."""

    label: str
    text: str
    values: Array
    # For each level's name, its number in `values` and how the language writes it.
    levels: dict[str, tuple[float, str]]
    ordered: bool = True
    logical: bool = False

    def test(self, level: str) -> str:
        if self.logical:
            return self.text if level == "true" else f"not {operand(self.text)}"
        return f"{operand(self.text)} == {self.levels[level][1]}"

    @cached_property
    def _has_telling_signs(self) -> bool:
        """Whether only their signs tell some levels apart, as for `A+` and `A-`."""
        return len({"_".join(re.findall(r"[^\W_]+", level)) for level in self.levels}) < len(self.levels)

    def indicator(self, level: str) -> Regressor:
        words = _spelt_out(level) if self._has_telling_signs else level
        return Regressor(f"{self.label}_{words}", self.test(level), self.values == self.levels[level][0])

    def regressors(self, *, contrasts: bool) -> list[Regressor]:
        if contrasts and self.logical:
            return [Regressor(self.label, self.text, self.values)]
        return [self.indicator(level) for level in list(self.levels)[contrasts:]]

    def level(self, name: str) -> str:
        """The level that a user calls this. Raises ValueError."""
        alike = next((words for words in _TRUTHS if name.lower() in words and name not in self.levels), ())
        name = next((word for word in alike if word in self.levels), name)
        if name not in self.levels:
            hint = suggest(name, self.levels) or f" It has {', '.join(map(repr, list(self.levels)[:10]))}."
            raise ValueError(f"{self.label} has no rows of the level {name[:100]!r}.{hint}")
        return name


def _spelt_out(level: str) -> str:
    words = (
        _LEVEL_SIGNS.get(sign) or unicodedata.name(sign, "").lower() if sign else word
        for word, sign in re.findall(r"(\w+)|(\S)", level)
    )
    return "_".join(words)


def label_for(tree: Tree) -> str:
    """Its words: `log_dose` for `log(dose)`."""
    if tree.kind == "name":
        return tree.word
    words = [tree.word.replace("!", "not")]
    for mark, part in zip(tree.marks or ("",) * len(tree.parts), tree.parts, strict=True):
        words += [_SIGN_WORDS.get(mark, ""), label_for(part)]
    return "_".join(re.findall(r"\w+", " ".join(words)))


def _is_logical(tree: Tree, frame: Frame) -> bool:
    if tree.kind == "group" or tree.calls("I"):
        return _is_logical(tree.parts[0], frame)
    if tree.kind == "name":
        return frame.column(tree).type == "boolean"
    return tree.joins(*_SIGN_WORDS, "&", "|", "%in%") or (tree.kind, tree.word) == ("prefix", "!")


def is_factor(tree: Tree, frame: Frame) -> bool:
    is_text = tree.kind == "name" and frame.column(tree).type == "text"
    return is_text or tree.calls("factor", "as.factor", "ordered", "relevel") or _is_logical(tree, frame)


def factor(tree: Tree, frame: Frame) -> Factor:
    """Any variable as one."""
    if tree.calls("factor", "as.factor", "ordered"):
        given = tree.arguments("x", "levels", "ordered")
        found = factor(given["x"], frame)
        return _reordered(found, given["levels"]) if "levels" in given else found
    if tree.calls("relevel"):
        given = tree.arguments("x", "ref", required=2)
        found = factor(given["x"], frame)
        try:
            first = found.level(_level_name(given["ref"]))
        except ValueError as error:
            raise given["ref"].fault(str(error)) from None
        return replace(found, levels={first: found.levels[first]} | found.levels, logical=False)
    label = label_for(tree)
    if tree.kind == "name" and (column := frame.column(tree)).type == "text":
        names = {column.levels[int(code)]: code for code in np.unique(column.values)}
        levels = {name: (code, literal(name)) for name, code in names.items()}
        return Factor(label, label, column.values, levels, column.ordered)
    text, values = frame.numbers(tree)
    distinct, rows = np.unique(values, return_index=True)
    if len(distinct) > frame.limits.max_dimensions:
        raise tree.fault(f"This has {len(distinct):,} levels, which is past the limit on coefficients.")
    if logical := _is_logical(tree, frame):
        words = ["true" if value else "false" for value in distinct]
    elif tree.kind == "name" and column.type == "date":
        words = list(map(str, column.take(rows).cells()))
    else:
        words = [literal(value).strip("()").removesuffix(".0") for value in distinct]
    levels = {word: (value, literal(value)) for word, value in zip(words, distinct, strict=True)}
    return Factor(label, text, values, levels, logical=logical)


def _level_name(tree: Tree) -> str:
    if tree.kind == "prefix":
        return tree.word + _level_name(tree.parts[0])
    if tree.kind != "text" and tree.kind != "number":
        raise tree.fault('A level is a number, or text in quotes such as "low".')
    return tree.word


def _reordered(found: Factor, listed: Tree) -> Factor:
    if not listed.calls("c"):
        raise listed.fault('Levels are listed as `c("low", "middle", "high")`.')
    names = list(map(_level_name, listed.parts))
    if missing := [name for name in found.levels if name not in names]:
        raise listed.fault(f"The level {missing[0][:100]!r} is not in this list.")
    levels = {name: found.levels[name] for name in names if name in found.levels}
    return replace(found, levels=levels, ordered=True, logical=False)


def numeric(tree: Tree, frame: Frame) -> list[Regressor]:
    return (
        _polynomials(tree, frame)
        if tree.calls("poly")
        else [Regressor(label_for(tree), *frame.numbers(tree))]
    )


def _polynomials(tree: Tree, frame: Frame) -> list[Regressor]:
    """Orthonormal over the rows, as R's are, by their three-term recurrence (Forsythe, 1957)."""
    given = tree.arguments("x", "degree", "raw", required=2)
    (text, x), degree = frame.numbers(given["x"]), frame.option(given["degree"], 0, 0)
    if degree not in range(1, min(len(np.unique(x)), _MOST_DEGREE + 1)):
        raise tree.fault(
            f"A degree is from 1 to {_MOST_DEGREE}, and less than the number of distinct values."
        )
    labels = [f"poly_{label_for(given['x'])}_{power + 1}" for power in range(int(degree))]
    if "raw" in given and frame.option(given["raw"], 1, 0):
        return [Regressor(label, f"{operand(text)}^{n}", x**n) for n, label in enumerate(labels, 1)]
    constant = frame.rows**-0.5
    regressors, length = [Regressor("", "0", 0 * x), Regressor("", literal(constant), 0 * x + constant)], 0.0
    for label in labels:
        before, last = regressors[-2:]
        center = float(np.sum(x * last.values**2))
        values = (x - center) * last.values - length * before.values
        step = f"({operand(text)} - {literal(center)}) * {last.text}"
        step += f" - {literal(length)} * {before.text}" if length else ""
        length = float(np.sqrt(np.sum(values**2)))
        regressors.append(
            Regressor(label, frame.assign(label, f"({step}) / {literal(length)}"), values / length)
        )
    return regressors[2:]
