"""Effects that vary by group. All the bars on one group share a variable, with a column for each effect."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from hastings_sampler.formulas.design import CollinearError, Designer, distinct_names, spreads, unit_errors
from hastings_sampler.formulas.frame import Frame, literal, operand
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.formulas.predictors import Regressor, label_for
from hastings_sampler.formulas.terms import Bar
from hastings_sampler.graph import Array

_INTERCEPT = Regressor("intercept", "", np.ones(1))
# A slope's predictor is centred if its mean is more than this many standard deviations from 0.
_FAR = 3


@dataclass
class Group:
    name: str
    # In the language: a factor, which both shapes the effects and picks each row's.
    index: str
    levels: tuple[str, ...]
    written: Tree
    # Those of the outcome that each have all the effects.
    categories: tuple[str, ...]
    effects: list[Regressor] = field(default_factory=list)
    # The runs of effects that are correlated. The others are independent.
    runs: list[range] = field(default_factory=list)
    # What has been taken from each slope's predictor, if anything.
    centres: list[float] = field(default_factory=list)

    @property
    def stem(self) -> str:
        """What follows `sd_`, `cor_` and `r_` in the names of its variables."""
        return f"{self.name}_centred" if self.centres else self.name

    @property
    def labels(self) -> list[str]:
        own = distinct_names([effect.label for effect in self.effects])
        return [f"{category}:{label}" for category in self.categories for label in own] or own

    @property
    def blocks(self) -> dict[str, range]:
        """The runs of `labels` that are correlated, by the names of their matrices."""
        shifts = range(0, len(self.labels), len(self.effects))
        runs = [range(run.start + shift, run.stop + shift) for shift in shifts for run in self.runs]
        return {f"cor{number + 1 if number else ''}_{self.stem}": run for number, run in enumerate(runs)}

    def add(self, bar: Bar, designer: Designer) -> None:
        first, known = len(self.effects), {effect.text for effect in self.effects}
        self.effects += [_INTERCEPT] * bar.effects.intercept
        self.effects += [regressor for regressor, _ in designer.columns(bar.effects)]
        for effect in self.effects[first:]:
            if effect.text in known:
                message = f"{self.name} has the effect {effect.label} twice. `(0 + x | g)` has no intercept."
                raise bar.written.fault(message)
            if effect.text and np.isnan(spreads([effect.values], centred=bar.effects.intercept)[0]):
                raise bar.written.fault(f"{effect.label} is constant, so nothing can be learnt from it.")
        if bar.correlated and len(self.effects) > first + 1:
            self.runs.append(range(first, len(self.effects)))

    def centre(self) -> None:
        """Far from the data, an intercept is all but a multiple of the slope.

        A flat prior on their correlation would then be a strong one against slopes that vary. With the
        predictor centred the likelihood is the same, and the prior doesn't depend on where its 0 is.
        """
        if self.categories or self.runs != [range(len(self.effects))] or self.effects[0].text:
            return
        moments = [(float(slope.values.mean()), float(slope.values.std())) for slope in self.effects[1:]]
        if any(abs(mean) > _FAR * sd for mean, sd in moments):
            self.centres = [round(mean, 2 - math.floor(math.log10(sd))) for mean, sd in moments]
            self.effects[1:] = (
                Regressor(label, f"{operand(text)} - {literal(centre)}", values - centre)
                for (label, text, values), centre in zip(self.effects[1:], self.centres, strict=True)
            )

    def sizes(self) -> Array:
        """How large each effect could be, in a linear predictor whose size is 1."""
        slopes = [effect.values for effect in self.effects if effect.text]
        constant = [number for number, effect in enumerate(self.effects) if not effect.text]
        with suppress(CollinearError):
            if slopes and not np.isnan(spreads(slopes, centred=bool(constant))).any():
                errors = unit_errors(slopes, intercept=bool(constant))
                return np.insert(errors[1:], constant, errors[0]) if constant else errors
        return 1 / spreads([effect.values for effect in self.effects], centred=False)


def _index(variables: Sequence[Tree], frame: Frame) -> str:
    plain = [tree.arguments("x")["x"] if tree.calls("factor", "as.factor") else tree for tree in variables]
    if len(plain) == 1 and plain[0].kind == "name" and frame.column(plain[0]).type in ("text", "integer"):
        return frame.text(plain[0])
    return f"factor({', '.join(map(frame.text, plain))})"


def _levels(index: str, bar: Bar, frame: Frame) -> tuple[str, ...]:
    with bar.written.blamed():
        levels = frame.levels(index).levels
    if len(levels) < 2:
        raise bar.written.fault("This group has only one level, so its effects can't vary.")
    return levels


def read_groups(bars: Sequence[Bar], designer: Designer, categories: tuple[str, ...]) -> list[Group]:
    frame, groups, size = designer.frame, dict[frozenset[Tree], Group](), 0
    for bar in bars:
        if (key := frozenset(bar.group)) not in groups:
            index = _index(bar.group, frame)
            name = "_".join(label_for(tree).removeprefix("factor_") for tree in bar.group)
            name = distinct_names([*(group.name for group in groups.values()), name])[-1]
            groups[key] = Group(name, index, _levels(index, bar, frame), bar.written, categories)
        before = len(groups[key].labels)
        groups[key].add(bar, designer)
        size += len(groups[key].levels) * (len(groups[key].labels) - before)
        if size > (most := frame.limits.max_dimensions):
            raise bar.written.fault(f"With this the groups have {size:,} effects, and the limit is {most:,}.")
    return list(groups.values())
