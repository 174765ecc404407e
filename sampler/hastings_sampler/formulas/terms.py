"""The algebra of a formula's right side (Wilkinson and Rogers, 1973), with R's rules and lme4's bars."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hastings_sampler.formulas.parser import Tree

# The variables that are multiplied, in the order in which the formula first names them.
Term = tuple[Tree, ...]
_Sets = list[frozenset[Tree]]
_MOST_TERMS = 20_000


class Bar(NamedTuple):
    """`(effects | group)`, where the group is each combination of its variables."""

    effects: "Terms"
    group: Term
    correlated: bool
    written: Tree


@dataclass
class Terms:
    intercept: bool = True
    terms: list[Term] = field(default_factory=list)
    offsets: list[Tree] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)

    def variables(self, *, groups: bool = True) -> list[Tree]:
        inner = (each for bar in self.bars for each in (*bar.effects.variables(), *bar.group * groups))
        return [*(variable for term in self.terms for variable in term), *self.offsets, *inner]


def _is_bar(tree: Tree) -> bool:
    return tree.kind == "group" and tree.parts[0].joins("|", "||")


def _distinct(sets: Iterable[frozenset[Tree]]) -> _Sets:
    return list(dict.fromkeys(sets))


def _crossed(left: _Sets, right: _Sets, tree: Tree) -> _Sets:
    if len(left) * len(right) > 2 * _MOST_TERMS:
        raise tree.fault(f"This has too many interactions. The limit is {_MOST_TERMS:,}.")
    return _distinct(a | b for a in left for b in right)


class _Expansion:
    def __init__(self, rest: Sequence[Tree]) -> None:
        self.rest, self.intercept = rest, True
        self.order: dict[Tree, int] = {}

    def of(self, tree: Tree, adding: bool = True) -> _Sets:
        if tree.kind == "number":
            if float(tree.word) not in (0, 1):
                raise tree.fault("Only 0 and 1 are terms. Arithmetic goes inside `I(...)`, as in `I(2 * x)`.")
            self.intercept = adding == bool(float(tree.word))
            return []
        if tree.kind in ("name", "call", "dot") or _is_bar(tree):
            variables = self.rest if tree.kind == "dot" else [tree]
            for variable in variables:
                self.order.setdefault(variable, len(self.order))
            return [frozenset([variable]) for variable in variables]
        if tree.kind == "group" or (tree.kind, tree.word) == ("prefix", "+"):
            return self.of(tree.parts[0], adding)
        if (tree.kind, tree.word) == ("prefix", "-"):
            self.of(tree.parts[0], not adding)
            return []
        if tree.joins("+", "-"):
            return self._sum(tree, adding)
        if tree.joins("^"):
            return self._power(tree, adding)
        if tree.joins("*", "/", ":", "%in%"):
            return self._product(tree, adding)
        if tree.joins("|", "||"):
            raise tree.fault("Each group's effects go in brackets, as in `y ~ x + (1 | group)`.")
        raise tree.fault("This is no term. Put a header in backquotes, and a comparison inside `I(...)`.")

    def _sum(self, tree: Tree, adding: bool) -> _Sets:
        total: dict[frozenset[Tree], None] = {}
        for mark, part in zip(tree.marks, tree.parts, strict=True):
            for term in self.of(part, adding == (mark != "-")):
                total[term] = None
                if mark == "-":
                    del total[term]
            if len(total) > _MOST_TERMS:
                raise tree.fault(f"This has too many terms. The limit is {_MOST_TERMS:,}.")
        return list(total)

    def _product(self, tree: Tree, adding: bool) -> _Sets:
        left, *others = (self.of(part, adding) for part in tree.parts)
        if not (left and all(others)):
            raise tree.fault("This sign joins terms. For arithmetic write `I(...)`, as in `I(1 / x)`.")
        for mark, right in zip(tree.marks[1:], others, strict=True):
            outer = [frozenset[Tree]().union(*left)] if mark == "/" else left
            inner = [frozenset[Tree]().union(*right)] if mark == "%in%" else right
            kept = {"*": left + right, "/": left}.get(mark, [])
            left = _distinct(kept + _crossed(outer, inner, tree))
        return left

    def _power(self, tree: Tree, adding: bool) -> _Sets:
        base, power = self.of(tree.parts[0], adding), tree.parts[1]
        if len(base) < 2 or power.kind != "number" or float(power.word) < 1 or float(power.word) % 1:
            raise tree.fault("`(a + b + c)^2` crosses terms. A power is `I(x^2)`, or `poly(x, 2)`.")
        terms = base
        for _ in range(min(int(float(power.word)), len(base)) - 1):
            terms = _crossed(base, terms, tree)
        return terms


def expand(tree: Tree, rest: Sequence[Tree]) -> Terms:
    """`rest` is what `.` stands for."""
    expansion = _Expansion(rest)
    sets = sorted(expansion.of(tree), key=len)
    found = Terms(expansion.intercept)
    for term in (tuple(sorted(each, key=expansion.order.__getitem__)) for each in sets):
        special = next((each for each in term if _is_bar(each) or each.calls("offset")), None)
        if special is None:
            found.terms.append(term)
        elif len(term) > 1:
            raise special.fault("This can only be added, with `+`.")
        elif _is_bar(special):
            found.bars += _bars(special.parts[0], rest)
        else:
            found.offsets.append(special.arguments("x")["x"])
    return found


def _bars(tree: Tree, rest: Sequence[Tree]) -> list[Bar]:
    """`(x | a/b)` is `(x | a) + (x | a:b)`."""
    effects, groups = expand(tree.parts[0], rest), expand(tree.parts[1], ())
    if len(tree.parts) > 2 or any(side.bars or side.offsets for side in (effects, groups)):
        raise tree.fault("This takes terms, one bar and a group, as in `(1 + x | group)`.")
    if not groups.terms or not (effects.terms or effects.intercept):
        raise tree.fault("This needs an effect and a group, as in `(1 | group)`.")
    return [Bar(effects, group, tree.marks[1] == "|", tree) for group in groups.terms]
