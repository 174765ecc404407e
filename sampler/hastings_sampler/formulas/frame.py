"""A formula's rows, and its expressions of them, which are put into the language and computed there."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import numpy as np

from hastings_sampler.distributions import Distribution
from hastings_sampler.errors import suggest
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.graph import Array, Node, Random
from hastings_sampler.language.budget import BuildBudget
from hastings_sampler.language.expressions import Lowering
from hastings_sampler.language.factors import column_in
from hastings_sampler.language.functions import ELEMENTWISE_FUNCTIONS
from hastings_sampler.language.meanings import Meaning
from hastings_sampler.language.names import Names
from hastings_sampler.language.parser import parse_expression, parse_model
from hastings_sampler.language.scope import Scope
from hastings_sampler.language.source import LanguageError, Source
from hastings_sampler.language.statements import lower_block
from hastings_sampler.language.syntax import quoted
from hastings_sampler.limits import Limits
from hastings_sampler.table import Column, Table, spellings_of

_CONSTANTS = {"TRUE": "1", "FALSE": "0", "T": "1", "F": "0", "pi": "pi"}
_SIGNS = {"&": "and", "|": "or"}
_FUNCTIONS = {name: name for name in (*ELEMENTWISE_FUNCTIONS, "date")} | {
    **{"I": "", "as.numeric": "", "ifelse": "where", "pmin": "minimum", "pmax": "maximum"},
    **{"ceiling": "ceil", "plogis": "inv_logit", "qlogis": "logit", "qnorm": "normal_quantile"},
}
_SUMMARIES: dict[str, Callable[[Array], float]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": lambda values: float(np.std(values, ddof=1)),
    "min": np.min,
    "max": np.max,
}


def literal(value: float | str) -> str:
    if isinstance(value, str):
        return quoted(value)
    return f"({float(value)!r})" if value < 0 else repr(float(value)).removesuffix(".0")


def operand(text: str) -> str:
    return text if text.isidentifier() else f"({text})"


def unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def mentioned(trees: Iterable[Tree], table: Table) -> list[str]:
    words = (part.word for tree in trees for part in tree.walk() if part.kind == "name")
    return list(dict.fromkeys(word for word in words if word in table))


@dataclass
class Frame:
    table: Table
    data: Names
    limits: Limits
    rows: int
    # The model's statements on data alone, by the name that each assigns. They hold for new rows too.
    assignments: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, table: Table, rows: int, limits: Limits) -> "Frame":
        # The model has a line for each column of its design.
        roomy = replace(limits, max_text=max(limits.max_text, 200 * limits.max_dimensions))
        return cls(table, Names({}, table), roomy, rows)

    def assign(self, name: str, text: str) -> str:
        name = unused(name, {*self.table, *self.assignments})
        self.assignments[name] = text
        return name

    def column(self, tree: Tree) -> Column:
        if tree.kind != "name":
            raise tree.fault("This must be a column's name.")
        if tree.word not in self.table:
            raise tree.fault(
                f"There is no column {tree.word[:100]!r}.{suggest(tree.word, spellings_of(self.table))}"
            )
        column = self.table[tree.word]
        if column.fault:
            raise tree.fault(column.fault)
        return column

    def source_of(self, tree: Tree) -> Column:
        """The first column that an expression reads."""
        return self.table[mentioned([tree], self.table)[0]]

    @contextmanager
    def _scope(self, text: str, random: Random | None = None) -> Iterator[Scope]:
        """The text is ours, so a fault in it is a ValueError, with no place."""
        try:
            yield Scope(Source(text, ()), BuildBudget(self.limits), self.data, random)
        except LanguageError as error:
            raise ValueError(str(error)) from None

    def lower(self, text: str, random: Random | None = None) -> Node:
        with self._scope(text, random) as scope:
            return Lowering(scope).real(parse_expression(scope.source, self.limits.max_nesting))

    def levels(self, text: str) -> Column:
        with self._scope(text) as scope:
            return column_in(Lowering(scope), parse_expression(scope.source, self.limits.max_nesting))

    def sampled(self, text: str) -> tuple[Node, Distribution]:
        """The two sides of a `~`."""
        with self._scope(text) as scope:
            lower_block(scope, parse_model(scope.source, self.limits.max_nesting))
        return scope.sampled[0]

    def plus(self, values: Mapping[str, Node], meanings: Mapping[str, Meaning] = {}) -> "Frame":
        return replace(self, data=self.data.plus(values, meanings=meanings))

    def after(self, lines: Sequence[str]) -> "Frame":
        """With the names that these statements assign."""
        with self._scope("\n".join(lines)) as scope:
            lower_block(scope, parse_model(scope.source, self.limits.max_nesting) if lines else [])
        return replace(self, data=scope.names())

    def require(self, holds: Array, tree: Tree, values: Array, rule: str) -> None:
        if not holds.all():
            row = int(np.argmin(holds))
            raise tree.fault(f"{rule}. {self.source_of(tree).place(row)} makes it {values[row]:g}.")

    def numbers(self, tree: Tree) -> tuple[str, Array]:
        """An expression in the language, and its value in each row."""
        text = self.text(tree)
        if not mentioned([tree], self.table):
            raise tree.fault("This uses no column, so it is the same in every row.")
        if text in self.table and self.table[text].type != "text":
            return text, self.table[text].values
        with tree.blamed():
            values = np.broadcast_to(np.asarray(self.lower(text).value, float), self.rows)
        self.require(np.isfinite(values), tree, values, "This must be finite")
        return text, values

    def text(self, tree: Tree) -> str:
        match tree.kind:
            case "number":
                return tree.word
            case "text":
                return literal(tree.word)
            case "name" if tree.word in _CONSTANTS and tree.word not in self.table:
                return _CONSTANTS[tree.word]
            case "group":
                return f"({self.text(tree.parts[0])})"
            case "prefix":
                return f"({tree.word.replace('!', 'not ')}{self.text(tree.parts[0])})"
            case "call":
                return self._call(tree)
            case "chain":
                return self._chain(tree)
        self.column(tree)
        return tree.word

    def _chain(self, tree: Tree) -> str:
        if tree.marks == ("", "%in%") and tree.parts[1].calls("c"):
            left = self.text(tree.parts[0])
            return f"({' or '.join(f'{left} == {self.text(each)}' for each in tree.parts[1].parts)})"
        if tree.joins(":", "%in%", "||"):
            raise tree.fault("This sign joins terms, and has no meaning inside a function.")
        pairs = zip(tree.marks, tree.parts, strict=True)
        return " ".join(f"{_SIGNS.get(mark, mark)} {self.text(part)}" for mark, part in pairs).lstrip()

    def _call(self, tree: Tree) -> str:
        """A summary is written as its value, so that new rows are measured as the fit's were."""
        if tree.word in _SUMMARIES:
            return literal(_SUMMARIES[tree.word](self.numbers(tree.arguments("x")["x"])[1]))
        if tree.word == "scale":
            return self._scaled(tree)
        if tree.word == "log" and len(tree.parts) == 2:
            given = tree.arguments("x", "base")
            return f"(log({self.text(given['x'])}) / log({self.text(given['base'])}))"
        if tree.word in ("factor", "poly", "offset", "relevel"):
            raise tree.fault(f"`{tree.word}(...)` can't be used here, or inside a function.")
        if tree.word not in _FUNCTIONS:
            hint = suggest(tree.word, [*_FUNCTIONS, *_SUMMARIES, "factor", "poly", "offset", "scale"])
            raise tree.fault(f"A formula has no function {tree.word[:100]!r}.{hint}")
        if any(tree.marks):
            raise tree.fault("Give this function's arguments in order, without names.")
        return f"{_FUNCTIONS[tree.word]}({', '.join(map(self.text, tree.parts))})"

    def _scaled(self, tree: Tree) -> str:
        given = tree.arguments("x", "center", "scale")
        text, values = self.numbers(given["x"])
        center = self.option(given.get("center"), float(values.mean()), 0.0)
        spread = np.sqrt(np.sum((values - center) ** 2) / max(self.rows - 1, 1))
        if not (scale := self.option(given.get("scale"), spread, 1.0)):
            raise tree.fault("This is constant, so it can't be scaled.")
        return f"(({operand(text)} - {literal(center)}) / {literal(scale)})"

    @staticmethod
    def option(tree: Tree | None, if_true: float, if_false: float) -> float:
        if tree is not None and tree.kind == "number":
            return float(tree.word)
        if tree is not None and tree.word not in ("TRUE", "T", "FALSE", "F"):
            raise tree.fault("This is TRUE, FALSE or a number.")
        return if_true if tree is None or tree.word.startswith("T") else if_false
