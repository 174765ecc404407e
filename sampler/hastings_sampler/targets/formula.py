"""Targets that are regression formulas, and what they give after a fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

from hastings_sampler.density.target import Quantity, Target, variable_input
from hastings_sampler.errors import Location, SpecError, refuse, suggest
from hastings_sampler.formulas import statements
from hastings_sampler.formulas.families import FAMILIES
from hastings_sampler.formulas.frame import Frame, mentioned
from hastings_sampler.formulas.model import Model
from hastings_sampler.formulas.new_rows import Prediction, aligned, predict
from hastings_sampler.formulas.outcomes import Outcome, read_outcome
from hastings_sampler.formulas.parser import Tree, parse
from hastings_sampler.formulas.priors import Priors, check_given, choose
from hastings_sampler.formulas.regression import read_regression
from hastings_sampler.formulas.terms import Terms, expand
from hastings_sampler.graph import Node, Random
from hastings_sampler.headers import names_for
from hastings_sampler.language.budget import check_length
from hastings_sampler.language.names import Names
from hastings_sampler.language.source import Source
from hastings_sampler.limits import Limits
from hastings_sampler.table import Table, spellings_of
from hastings_sampler.targets.rows import columns_of, prepared
from hastings_sampler.targets.spec import TargetSpec
from hastings_sampler.targets.written import written_target

_FORMULA, _PRIORS = ("target", "formula"), ("target", "priors")


@dataclass(frozen=True, eq=False, kw_only=True)
class FormulaTarget(Target):
    """Its graphs are over the `variable_input`s."""

    model: Model
    priors: Priors
    # What the model's own text calls its values.
    written: Names

    @property
    def outcome(self) -> Outcome:
        return self.model.outcome

    def log_likelihood(self) -> Node:
        """Of each row."""
        return replace(self.model.regression.frame, data=self.written).lower(
            statements.log_likelihood(self.model)
        )

    def predict(
        self, rows: Table | None, random: Random, *, groups: bool = True, loc: Location = ("predict",)
    ) -> Prediction:
        """For these rows or the fit's own. A new level of a group is drawn from the group's population."""
        frame, variables = self.model.regression.frame, {v.name: variable_input(v) for v in self.variables}
        try:
            if rows is not None:
                frame = aligned(rows, self.model.regression, groups=groups)
            return predict(self.model, frame, variables, random, groups=groups)
        except ValueError as error:
            raise refuse(loc, str(error)) from None

    def prior(self) -> "FormulaTarget":
        """With no likelihood."""
        bare = _written(self.model, self.priors, likelihood=False)
        settings = {**self.settings, "model": bare.settings["model"]}
        return replace(bare, labels=self.labels, names=self.names, derived=self.derived, settings=settings)


def formula_target(spec: TargetSpec, table: Table | None, limits: Limits) -> FormulaTarget:
    source, family = Source(spec.formula or "", _FORMULA), spec.family or "gaussian"
    check_length(len(source.text), source.loc, limits)
    link, columns = _link(family, spec.link), _columns(spec, table)
    with source.reporting():
        left, right = parse(source.text, spellings_of(columns), limits.max_nesting)
        own = mentioned([left], columns)
        terms = expand(right, [Tree("name", name, right.span) for name in columns if name not in own])
        used = _used([left, *terms.variables()], columns)
        _, kept, dropped = prepared(spec.model_copy(update={"data": {}}), columns, used)
        assert kept is not None
        frame = Frame.of(kept, len(kept[used[0]].values), limits)
        outcome = read_outcome(left, family, None if spec.success is None else str(spec.success), frame)
        _check_terms(terms, left, right, family)
        regression = read_regression(frame, family, link, outcome, terms, separately="beta" in spec.priors)
    given = {name.partition("[")[0] for name in spec.priors}
    for group in regression.groups:
        # A prior that is given is for the effects as they are written.
        if given.isdisjoint({"sd", "cor", f"sd_{group.name}", f"cor_{group.name}"}):
            group.centre()
    target = regression_target(Model(regression, used), spec.priors, _PRIORS)
    return replace(target, settings={"formula": source.text, **target.settings, **dropped})


def _link(family: str, link: str | None) -> str:
    if family not in FAMILIES:
        message = f"There is no family {family[:100]!r}. There are: {', '.join(FAMILIES)}."
        raise refuse(("target", "family"), message)
    links = FAMILIES[family].links
    if link not in (None, *links):
        raise refuse(("target", "link"), f"The link of the family {family} is {' or '.join(links)}.")
    return link or links[0]


def _columns(spec: TargetSpec, table: Table | None) -> Table:
    """The keys of the spec's own data may be any headers."""
    own = columns_of(spec, None)
    if bool(table) == bool(own):
        message = 'A formula needs either a "dataset", or "data" with a list for each column.'
        raise refuse(("target", "data"), message)
    return table or dict(zip(names_for(list(own)), own.values(), strict=True))


def _used(trees: Sequence[Tree], columns: Table) -> list[str]:
    """The columns that these name, once they are known to be those of one table."""
    if not mentioned(trees[:1], columns):
        name = next((part.word for part in trees[0].walk() if part.kind == "name"), "")
        raise trees[0].fault(
            f"There is no column {name[:100]!r} for the outcome.{suggest(name, spellings_of(columns))}"
        )
    first, *_ = used = mentioned(trees, columns)
    for name in used:
        if (rows := len(columns[name].values)) != len(columns[first].values) or not rows:
            message = f"{name} has {rows:,} rows, and {first} has {len(columns[first].values):,}."
            raise refuse(("target", "data"), f"The columns need one length, above 0. {message}")
    return used


def _check_terms(terms: Terms, left: Tree, right: Tree, family: str) -> None:
    if (left,) in terms.terms:
        raise right.fault("The outcome can't be a predictor too.")
    if not terms.intercept and family == "ordinal":
        raise right.fault("The cutpoints of an ordinal model are its intercepts, so they can't be left out.")
    if not (terms.intercept or terms.terms or terms.bars):
        raise right.fault("This has no effects. For the mean alone, write `y ~ 1`.")


def regression_target(model: Model, priors: Mapping[str, str], loc: Location) -> FormulaTarget:
    """`loc` is that of the priors."""
    return _written(model, choose(model.parameters, priors, loc, model.regression.frame.limits))


def _written(model: Model, priors: Priors, *, likelihood: bool = True) -> FormulaTarget:
    lines = statements.whole(model, priors.statements, likelihood=likelihood)
    variables = [parameter.declaration for parameter in model.parameters]
    spec, frame = TargetSpec.model_validate({"variables": variables, "model": lines}), model.regression.frame
    try:
        target = written_target(spec, frame.table, frame.limits)
    except SpecError as error:
        # The text is ours, so a place in it would mean nothing.
        fault = error.problems[0]
        given = priors.statements.get(lines[fault.line - 1]) if fault.line and "model" in fault.loc else None
        message = fault.msg.partition(": ")[2].partition("\n")[0] if fault.line else fault.msg
        raise refuse(given or _FORMULA, message) from None
    check_given(priors, replace(frame, data=Names(target.names)))
    uncentred = list(_uncentred(model, target.names))
    plain: dict[str, Any] = {each.name: getattr(target, each.name) for each in fields(target)} | {
        "labels": tuple(column for parameter in model.parameters for column in parameter.columns),
        "names": Names(target.names).plus(_by_result(model, target)),
        "settings": _settings(model, priors) | {"variables": variables, "model": lines},
        "quantities": lambda random: uncentred,
    }
    return FormulaTarget(**plain, model=model, priors=priors, written=Names(target.names))


def _uncentred(model: Model, values: Mapping[str, Node]) -> Iterator[Quantity]:
    for group in (group for group in model.regression.groups if group.centres):
        labels = tuple(group.labels)
        for kind, axes in (("sd", (labels,)), ("cor", (labels, labels)), ("r", (group.levels, labels))):
            name = f"{kind}_{group.name}"
            yield Quantity(name, values[model.names[name]], axes=axes)


def _by_result(model: Model, target: Target) -> dict[str, Node]:
    """So that `derived` can use the names in the results."""
    pairs = zip(model.parameters, target.variables, strict=True)
    found = {parameter.name: variable_input(variable) for parameter, variable in pairs}
    return found | {label: found["beta"][number] for number, label in enumerate(model.regression.labels)}


def _settings(model: Model, priors: Priors) -> dict[str, Any]:
    regression, levels = model.regression, model.outcome.levels
    settings: dict[str, Any] = {"family": regression.family, "link": regression.link}
    if model.family.outcome == "binary":
        settings["success"] = levels[1] if levels else "1"
    elif levels:
        settings["levels"] = list(levels)
    return settings | {
        "rows": regression.frame.rows,
        "predictors": regression.predictors,
        "priors": priors.reported,
    }
