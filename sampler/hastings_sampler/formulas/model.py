"""A regression written out in the language: its variables, and its statements in their parts."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from hastings_sampler.formulas.families import FAMILIES, LINKS, shown
from hastings_sampler.formulas.frame import literal, operand, unused
from hastings_sampler.formulas.groups import Group
from hastings_sampler.formulas.priors import Default, Parameter, listed, scaled
from hastings_sampler.formulas.regression import Regression
from hastings_sampler.naming import column_names

# A prior's standard deviation, in units of the most that its parameter could explain.
_WEAK = 2.5
# The coefficients' names: on the axis of `beta` and in the results, in the results alone, or nowhere.
Naming = Literal["axis", "labels", "numbers"]


class Model:
    """`used` are the columns that it reads, whose names no variable may take."""

    def __init__(self, regression: Regression, used: Sequence[str], *, naming: Naming = "axis") -> None:
        self.regression, self._naming = regression, naming
        self.family, self.outcome, frame = FAMILIES[regression.family], regression.outcome, regression.frame
        # Each but the first has a linear predictor of its own.
        self.categories = self.outcome.levels[1:] if self.family.outcome == "factor" else ()
        self._taken = {*used, *frame.assignments}
        # For each of the results' and the statements' usual names, the one that it has here.
        self.names = {
            name: unused(name, {*frame.table, *self._taken}) for name in ("X", "eta", "outcome", "censored")
        }
        self._center, self._unit, self._noise = regression.scale()
        self.parameters = [*self._fixed(), *self._own()]
        self.parameters += [each for group in regression.groups for each in self._population(group)]
        self.parameters += map(self._effects, regression.groups)

    def _name(self, name: str) -> str:
        if name not in self.names:
            self.names[name] = unused(name, {*self._taken, *self.names.values()})
        return self.names[name]

    def _parameter(
        self, name: str, default: Default | str | None, *axes: Sequence[str], kind: str = "", **fields: object
    ) -> Parameter:
        shape = {"shape": list(map(list, axes))} if axes else {}
        columns = column_names(name, list(map(len, axes)), 0, tuple(map(tuple, axes)))
        return Parameter(name, {"name": self._name(name), **shape, **fields}, columns, default, kind)

    def _fixed(self) -> Iterator[Parameter]:
        """The intercept may lie far from all the data, so its prior is really that of the average row."""
        regression, each = self.regression, [self.categories] * bool(self.categories)
        average = f"mean({self.names['X']}, axis=0) @ {self._name('beta')}" if regression.fixed else ""
        spread = shown(_WEAK * self._unit)
        if self.family.outcome == "ordered":
            labels = [f"{low}|{high}" for low, high in pairwise(self.outcome.levels)]
            center = " + ".join([average] * bool(average) + [literal(-self._center)] * bool(self._center))
            yield self._parameter("cutpoints", f"normal({center or 0}, {spread})", labels, type="ordered")
        elif regression.intercept:

            def default(chosen: Sequence[int]) -> str:
                some = f"[:, {listed(list(map(str, chosen)))}]" if len(chosen) < len(self.categories) else ""
                shift = f" - {average}{some}" * bool(average)
                return f"normal({literal(self._center).strip('()')}{shift}, {spread})"

            yield self._parameter("intercept", default, *each)
        if regression.fixed:
            yield self._coefficients()

    def _coefficients(self) -> Parameter:
        labels, count = self.regression.labels, len(self.categories)
        terms = [label.removeprefix("beta_") for label in labels] if self._naming == "axis" else len(labels)
        declaration = {"name": self._name("beta"), "shape": [terms, *[list(self.categories)] * bool(count)]}
        default = scaled("normal(0, {})", np.repeat(_WEAK * self._unit * self.regression.sizes, count or 1))
        if not count:
            columns = column_names("beta", [len(labels)]) if self._naming == "numbers" else labels
            return Parameter("beta", declaration, columns, default)
        columns = [name for label in labels for name in column_names(label, [count], 0, (self.categories,))]
        parts = {label: range(number * count, (number + 1) * count) for number, label in enumerate(labels)}
        return Parameter("beta", declaration, columns, default, parts=parts)

    def _own(self) -> Iterator[Parameter]:
        for name, (prior, bounds) in self.family.parameters.items():
            yield self._parameter(name, prior(self.outcome.values, self._noise), kind="", **bounds)

    def labels(self, group: Group) -> list[str]:
        return [f"{level}:{label}" for level in self.categories for label in group.labels] or group.labels

    def blocks(self, group: Group) -> dict[str, range]:
        """The runs of a group's effects that are correlated, by the names of their matrices."""
        shifts = range(0, len(self.labels(group)), len(group.effects))
        runs = [range(run.start + shift, run.stop + shift) for shift in shifts for run in group.blocks]
        return {f"cor{number + 1 if number else ''}_{group.name}": run for number, run in enumerate(runs)}

    def _population(self, group: Group) -> Iterator[Parameter]:
        labels = self.labels(group)
        default = scaled("half_normal({})", np.resize(_WEAK * self._unit * group.sizes(), len(labels)))
        yield self._parameter(f"sd_{group.name}", default, labels, kind="sd", lower=0)
        for name, run in self.blocks(group).items():
            own = labels[run.start : run.stop]
            yield self._parameter(name, "lkj(1)", own, own, kind="cor", type="corr_matrix")

    def _effects(self, group: Group) -> Parameter:
        labels = self.labels(group)
        return self._parameter(f"r_{group.name}", None, group.levels, labels, shape=[group.index, labels])

    def design(self) -> list[str]:
        """Statements on the predictors alone."""
        lines = [f"{name} = {text}" for name, text in self.regression.frame.assignments.items()]
        texts, start = [piece.text for piece in self.regression.fixed], f"{self.names['X']} = transpose(["
        if len(whole := f"{start}{', '.join(texts)}])") > 100:
            return [*lines, start, *(f"  {text}," for text in texts), "])"]
        return lines + [whole] * bool(texts)

    def populations(self, group: Group) -> Iterator[tuple[str, str]]:
        """Slices of a group's effects, in order, each with the distribution of one level's."""
        count, sd = len(self.labels(group)), self.names[f"sd_{group.name}"]
        starting = {run.start: self.names[name] for name, run in self.blocks(group).items()}
        ends = sorted({0, count, *starting, *(run.stop for run in self.blocks(group).values())})
        for start, stop in pairwise(ends):
            run, own = ("", "") if len(ends) == 2 else (f"[:, {start}:{stop}]", f"[{start}:{stop}]")
            if start in starting:
                yield (
                    run,
                    f"multivariate_normal(0, cholesky={sd}{own}[:, None] * cholesky({starting[start]}))",
                )
            else:
                yield run, f"normal(0, {sd}{own})"

    def predictor(self, indices: Sequence[str | None]) -> str:
        """`eta`, with what picks each row's level of each group. None leaves a group out."""
        regression, names = self.regression, self.names
        terms = [names["intercept"]] if "intercept" in names else []
        terms = [f"{term}[None, :]" for term in terms] if self.categories and not regression.fixed else terms
        terms += [f"{names['X']} @ {names['beta']}"] if regression.fixed else []
        terms += [operand(piece.text) + "[:, None]" * bool(self.categories) for piece in regression.offsets]
        for group, index in zip(regression.groups, indices, strict=True):
            for number, (effect, label) in enumerate(
                zip(group.effects, group.labels, strict=True) if index else ()
            ):
                which = f"{number}::{len(group.effects)}" if self.categories else literal(label)
                times = f" * {operand(effect.text)}{'[:, None]' * bool(self.categories)}" * bool(effect.text)
                terms.append(f"{names[f'r_{group.name}']}[{index}, {which}]{times}")
        return " + ".join(terms) or "0"

    def _filled(self, template: str) -> str:
        eta, trials = self.names["eta"], self.outcome.trials
        if self.categories:
            # The first category's log odds are 0.
            eta = f"concatenate(zeros([len({eta}), 1]), {eta}, axis=1)"
        mu = LINKS[self.regression.link].inverse.format(eta=eta)
        return template.format_map(
            self.names | {"eta": eta, "mu": mu, "trials": trials and operand(trials.text)}
        )

    def distribution(self, suffix: str = "", at: str = "") -> str:
        """That of an outcome that is no extra zero. With a suffix such as `_logpdf`, that function of it."""
        template = self.family.by_link.get(self.regression.link, self.family.distribution)
        name, _, arguments = self._filled(template).partition("(")
        return f"{name}{suffix}({f'{at}, ' * bool(at)}{arguments}"

    def mean(self) -> str:
        """For categories, the chance of each, along the second axis."""
        if self.family.outcome in ("ordered", "factor"):
            chances = (self.distribution("_pdf", str(number)) for number in range(len(self.outcome.levels)))
            return f"transpose([{', '.join(chances)}])"
        return self._filled(self.family.mean)

    def draw(self) -> str:
        kept = (
            f"bernoulli_rng(1 - {self.names['zi']}, size=len({self.names['eta']})) * "
            if "zi" in self.names
            else ""
        )
        return kept + self.distribution("_rng")

    def _observed(self) -> str:
        return self.outcome.text if self.outcome.text.isidentifier() else self.names["outcome"]

    def observations(self) -> list[str]:
        """Statements on the outcome alone."""
        lines = [f"{self._observed()} = {self.outcome.text}"] * (self._observed() != self.outcome.text)
        return lines + [f"{self.names['censored']} = {self.outcome.censoring}"] * bool(self.outcome.censoring)

    def log_likelihood(self) -> str:
        """Of each row."""
        y, sides = self._observed(), self.outcome.censored
        text = self.distribution("_logpdf", y)
        if zi := self.names.get("zi"):
            zero = f"logaddexp(log({zi}), log1p(-{zi}) + {self.distribution('_logpdf', '0')})"
            return f"where({y} == 0, {zero}, log1p(-{zi}) + {text})"
        for side, suffix in ((1, "_logccdf"), (-1, "_logcdf")):
            if sides is not None and side in sides:
                text = f"where({self.names['censored']} == {side}, {self.distribution(suffix, y)}, {text})"
        return text

    def likelihood(self) -> str:
        if "zi" in self.names or self.outcome.censoring:
            return f"target += {self.log_likelihood()}"
        return f"{self._observed()} ~ {self.distribution()}"
