"""Effects that vary by group. All the bars on one group share a variable, with a column for each effect."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from hastings_sampler.formulas.design import CollinearError, Designer, distinct_names, spreads, unit_errors
from hastings_sampler.formulas.frame import Frame
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.formulas.predictors import Piece, label_of
from hastings_sampler.formulas.terms import Bar
from hastings_sampler.graph import Array

_INTERCEPT = Piece("intercept", "", np.ones(1))


@dataclass
class Group:
    name: str
    # In the language: a factor, which both shapes the effects and picks each row's.
    index: str
    levels: tuple[str, ...]
    written: Tree
    effects: list[Piece] = field(default_factory=list)
    # The runs of effects that are correlated. The others are independent.
    blocks: list[range] = field(default_factory=list)

    @property
    def labels(self) -> list[str]:
        return distinct_names([effect.label for effect in self.effects])

    def add(self, bar: Bar, designer: Designer) -> None:
        first, known = len(self.effects), {effect.text for effect in self.effects}
        self.effects += [_INTERCEPT] * bar.effects.intercept
        self.effects += [piece for piece, _ in designer.columns(bar.effects)]
        for effect in self.effects[first:]:
            if effect.text in known:
                message = f"{self.name} has the effect {effect.label} twice. `(0 + x | g)` has no intercept."
                raise bar.written.fault(message)
            if effect.text and np.isnan(spreads([effect.values], centred=bar.effects.intercept)[0]):
                raise bar.written.fault(f"{effect.label} is constant, so nothing can be learnt from it.")
        if bar.correlated and len(self.effects) > first + 1:
            self.blocks.append(range(first, len(self.effects)))

    def sizes(self) -> Array:
        """How large each effect could be, in a linear predictor whose size is 1."""
        slopes = [effect.values for effect in self.effects if effect.text]
        constant = [number for number, effect in enumerate(self.effects) if not effect.text]
        try:
            if slopes and not np.isnan(spreads(slopes, centred=bool(constant))).any():
                errors = unit_errors(slopes, intercept=bool(constant))
                return np.insert(errors[1:], constant, errors[0]) if constant else errors
        except CollinearError:
            pass
        return 1 / spreads([effect.values for effect in self.effects], centred=False)


def _index(variables: Sequence[Tree], frame: Frame) -> str:
    plain = [tree.arguments("x")["x"] if tree.calls("factor", "as.factor") else tree for tree in variables]
    if len(plain) == 1 and plain[0].kind == "name" and frame.column(plain[0]).type in ("text", "integer"):
        return frame.text(plain[0])
    return f"factor({', '.join(map(frame.text, plain))})"


def read_groups(bars: Sequence[Bar], designer: Designer) -> list[Group]:
    frame, groups = designer.frame, dict[frozenset[Tree], Group]()
    for bar in bars:
        if (key := frozenset(bar.group)) not in groups:
            index = _index(bar.group, frame)
            name = "_".join(label_of(tree, frame).removeprefix("factor_") for tree in bar.group)
            name = distinct_names([*(group.name for group in groups.values()), name])[-1]
            with bar.written.blamed():
                groups[key] = Group(name, index, frame.levels(index).levels, bar.written)
            if len(groups[key].levels) < 2:
                raise bar.written.fault(f"The group {name} has only one level, so its effects can't vary.")
        groups[key].add(bar, designer)
    for group in groups.values():
        if (size := len(group.levels) * len(group.effects)) > (most := frame.limits.max_dimensions):
            raise group.written.fault(
                f"The group {group.name} has {size:,} effects, and the limit is {most:,}."
            )
    return list(groups.values())
