"""A formula read against its table: the outcome, the design, the groups and the scales of their priors."""

import math
from dataclasses import dataclass

import numpy as np

from hastings_sampler.formulas.design import CollinearError, Designer, distinct_names, spreads, unit_errors
from hastings_sampler.formulas.families import FAMILIES, LINKS, shown
from hastings_sampler.formulas.frame import Frame, mentioned
from hastings_sampler.formulas.groups import Group, read_groups
from hastings_sampler.formulas.outcomes import Outcome
from hastings_sampler.formulas.parser import Tree
from hastings_sampler.formulas.predictors import Factor, Regressor
from hastings_sampler.formulas.terms import Terms
from hastings_sampler.graph import Array

_ANYWAY = 'Leave it out, or give "beta" a prior of your own.'


def _labels(fixed: list[Regressor]) -> list[str]:
    return distinct_names([f"beta_{regressor.label}" for regressor in fixed])


@dataclass(frozen=True)
class Regression:
    frame: Frame
    family: str
    link: str
    outcome: Outcome
    intercept: bool
    fixed: list[Regressor]
    # How large each fixed effect could be, in a linear predictor whose size is 1.
    sizes: Array
    offsets: list[Regressor]
    groups: list[Group]
    # The factors among the predictors, whose levels new rows must keep to.
    factors: dict[Tree, Factor]
    # The columns that new rows need, and those that they need without their groups.
    predictors: list[str]
    ungrouped: list[str]

    @property
    def labels(self) -> list[str]:
        return _labels(self.fixed)

    def scale(self) -> tuple[float, float, float]:
        """The linear predictor's typical value without the offset, its unit, and that of additive noise.

        Censoring hides the outcome's spread, so the units grow as fewer rows are seen.
        """
        center, unit, noise = self._apparent_scale()
        seen = 1.0 if self.outcome.censored is None else max(float(np.mean(self.outcome.censored == 0)), 0.01)
        return center, unit / seen, noise / seen

    def _apparent_scale(self) -> tuple[float, float, float]:
        family, y = FAMILIES[self.family], self.outcome.values
        offset = sum((regressor.values for regressor in self.offsets), np.zeros(1))
        if self.link in ("identity", "inverse"):
            rest = (np.log(y) if family.logged else 1 / y if self.link == "inverse" else y) - offset
            center, unit = float(rest.mean()), float(rest.std()) or 1.0
            unit = unit if self.intercept else math.hypot(center, unit)
            return round(center, 6 - math.ceil(math.log10(unit))), unit, unit
        if self.link == "log":
            mean = (y.sum() + 0.5) / len(y) if self.outcome.discrete else abs(y).mean()
            center = np.log(mean) - np.logaddexp.reduce(offset) + np.log(len(offset))
        else:
            center = (LINKS[self.link].function(y.mean()) if family.outcome == "unit" else 0) - offset.mean()
        center = float(shown(center))
        # The first and last of several categories lie further apart than two do.
        unit = 2.0 if family.outcome in ("ordered", "factor") else 1.0
        return center, unit if self.intercept else math.hypot(center, unit), float(y.std())


def read_regression(
    frame: Frame, family: str, link: str, outcome: Outcome, terms: Terms, *, separately: bool
) -> Regression:
    """Priors are scaled to each column `separately`, or else to what the others leave of it."""
    designer = Designer(frame)
    fixed = list(designer.columns(terms))
    sizes = _sizes(fixed, frame, intercept=terms.intercept, separately=separately)
    offsets = [Regressor("", *frame.numbers(tree)) for tree in terms.offsets]
    groups = read_groups(terms.bars, designer, outcome.categories)
    for group in groups:
        if len(group.levels) == frame.rows and "sigma" in FAMILIES[family].parameters:
            raise group.written.fault(
                f"Each row has its own level of {group.name}, so its effects can't be told from the noise."
            )
    factors = {tree: found for tree, found in designer.variables.items() if isinstance(found, Factor)}
    regressors = [regressor for regressor, _ in fixed]
    needs = (
        mentioned([*terms.variables(groups=each), *outcome.needs], frame.table) for each in (True, False)
    )
    return Regression(
        frame, family, link, outcome, terms.intercept, regressors, sizes, offsets, groups, factors, *needs
    )


def _sizes(fixed: list[tuple[Regressor, Tree]], frame: Frame, *, intercept: bool, separately: bool) -> Array:
    columns, labels = (
        [regressor.values for regressor, _ in fixed],
        _labels([regressor for regressor, _ in fixed]),
    )
    own = spreads(columns, centred=intercept)
    for number in np.flatnonzero(np.isnan(own))[:1]:
        cause = "is constant, or too extreme in size, so nothing can be learnt from it"
        if not columns[number].any():
            cause = "is 0 in every row, as when a combination of levels never occurs"
        elif intercept:
            cause += ". The model has its own intercept"
        raise fixed[number][1].fault(f"The predictor for {labels[number]} {cause}.")
    if separately or not fixed:
        return 1 / own
    if frame.rows * len(fixed) ** 2 > 25 * frame.limits.max_work:
        message = (
            f'{len(fixed):,} columns are too many to check. Use groups, or give "beta" a prior of your own.'
        )
        raise fixed[-1][1].fault(message)
    try:
        return unit_errors(columns, intercept=intercept)[intercept:]
    except CollinearError as error:
        others = ", ".join(
            [labels[number] for number in error.others[:6]] + ["..."] * (len(error.others) > 6)
        )
        cause = f"{labels[error.column]} can't be told from {'the intercept and ' * intercept}{others}"
        if len(fixed) + intercept > frame.rows:
            cause = f"it has {len(fixed) + intercept:,} coefficients and {frame.rows:,} rows, so {cause}"
        raise fixed[error.column][1].fault(f"The design is collinear: {cause}. {_ANYWAY}") from None
