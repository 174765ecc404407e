"""A regression's variables in the language, with their names in the results and their default priors."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, Literal

import numpy as np

from hastings_sampler.formulas.families import FAMILIES, shown
from hastings_sampler.formulas.frame import literal, unused
from hastings_sampler.formulas.groups import Group
from hastings_sampler.formulas.priors import Default, Parameter, alike, listed, scaled
from hastings_sampler.formulas.regression import Regression
from hastings_sampler.naming import column_names

# A prior's standard deviation, in units of the most that its parameter could explain.
_WEAK = 2.5
# The coefficients' names: on the axis of `beta` and in the results, in the results alone, or nowhere.
Naming = Literal["axis", "labels", "numbers"]


class Model:
    """`used` are the columns that it reads. A variable may hide any other."""

    def __init__(self, regression: Regression, used: Sequence[str], *, naming: Naming = "axis") -> None:
        self.regression, self.outcome = regression, regression.outcome
        self.family = FAMILIES[regression.family]
        self.first_column = used[0]
        self._naming, self._used = naming, {*used, *regression.frame.assignments}
        # For each usual name of a variable or a statement's value, the one that it has here.
        self.names: dict[str, str] = {}
        self._center, self._unit, self._noise = regression.scale()
        for name in ("X", "eta", "outcome", "censored"):
            self.name(name, assigned=True)
        self.parameters = [*self._intercepts(), *self._coefficients(), *self._own()]
        self.parameters += [each for group in regression.groups for each in self._population(group)]
        self.parameters += map(self._effects, regression.groups)

    def name(self, name: str, *, assigned: bool = False) -> str:
        if name not in self.names:
            taken = {*self._used, *self.names.values(), *(self.regression.frame.table if assigned else ())}
            self.names[name] = unused(name, taken)
        return self.names[name]

    def _parameter(
        self, name: str, default: Default | None, *axes: Sequence[str], kind: str = "", **fields: Any
    ) -> Parameter:
        shape = {"shape": list(map(list, axes))} if axes else {}
        columns = column_names(name, list(map(len, axes)), 0, tuple(map(tuple, axes)))
        return Parameter(name, {"name": self.name(name), **shape, **fields}, columns, default, kind)

    def _intercepts(self) -> Iterator[Parameter]:
        """An intercept may lie far from all the data, so its prior is really that of the average row."""
        categories, spread = self.outcome.categories, shown(_WEAK * self._unit)
        average = f"mean({self.names['X']}, axis=0) @ {self.name('beta')}" if self.regression.fixed else ""

        def default(chosen: Sequence[int]) -> str:
            some = f"[:, {listed(list(map(str, chosen)))}]" if len(chosen) < len(categories) else ""
            shift = f" - {average}{some}" if average else ""
            return f"normal({literal(self._center).strip('()')}{shift}, {spread})"

        if self.family.outcome == "ordered":
            labels = [f"{low}|{high}" for low, high in pairwise(self.outcome.levels)]
            center = (
                " + ".join(filter(None, [average, literal(-self._center) if self._center else ""])) or "0"
            )
            yield self._parameter("cutpoints", alike(f"normal({center}, {spread})"), labels, type="ordered")
        elif self.regression.intercept:
            yield self._parameter("intercept", default, *filter(None, [categories]))

    def _coefficients(self) -> Iterator[Parameter]:
        if not (labels := self.regression.labels):
            return
        count = len(categories := self.outcome.categories)
        terms = [label.removeprefix("beta_") for label in labels] if self._naming == "axis" else len(labels)
        declaration = {"name": self.name("beta"), "shape": [terms, list(categories)] if count else [terms]}
        default = scaled("normal(0, {})", np.repeat(_WEAK * self._unit * self.regression.sizes, count or 1))
        if count:
            columns = [name for label in labels for name in column_names(label, [count], 0, (categories,))]
            parts = {label: range(n * count, (n + 1) * count) for n, label in enumerate(labels)}
            yield Parameter("beta", declaration, columns, default, parts=parts)
        else:
            columns = column_names("beta", [len(labels)]) if self._naming == "numbers" else labels
            yield Parameter("beta", declaration, columns, default)

    def _own(self) -> Iterator[Parameter]:
        for name, (prior, lower, upper) in self.family.parameters.items():
            bounds: dict[str, Any] = {"lower": lower} | ({} if upper is None else {"upper": upper})
            yield self._parameter(name, alike(prior(self.outcome.values, self._noise)), **bounds)

    def _population(self, group: Group) -> Iterator[Parameter]:
        labels = group.labels
        default = scaled("half_normal({})", np.resize(_WEAK * self._unit * group.sizes(), len(labels)))
        yield self._parameter(f"sd_{group.stem}", default, labels, kind="sd", lower=0)
        for name, run in group.blocks.items():
            own = labels[run.start : run.stop]
            yield self._parameter(name, alike("lkj(1)"), own, own, kind="cor", type="corr_matrix")

    def _effects(self, group: Group) -> Parameter:
        labels = group.labels
        return self._parameter(f"r_{group.stem}", None, group.levels, labels, shape=[group.index, labels])
