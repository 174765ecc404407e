"""A regression's statements in the language, and the expressions that predictions are made of."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from hastings_sampler.formulas.families import LINKS
from hastings_sampler.formulas.frame import literal, operand
from hastings_sampler.formulas.groups import Group
from hastings_sampler.formulas.model import Model

_LINE = 100


def whole(model: Model, priors: Iterable[str], *, likelihood: bool) -> list[str]:
    groups = model.regression.groups
    return [
        *design(model),
        *_observations(model),
        *priors,
        *(line for group in groups for line in _population(model, group)),
        f"{model.names['eta']} = {predictor(model, [group.index for group in groups])}",
        *_support(model),
        *([_likelihood(model)] if likelihood else []),
        *(line for group in groups if group.centres for line in _uncentred(model, group)),
    ]


def design(model: Model) -> list[str]:
    """Those on the predictors alone."""
    lines = [f"{name} = {text}" for name, text in model.regression.frame.assignments.items()]
    texts, start = (
        [regressor.text for regressor in model.regression.fixed],
        f"{model.names['X']} = transpose([",
    )
    if len(line := f"{start}{', '.join(texts)}])") > _LINE:
        return [*lines, start, *(f"  {text}," for text in texts), "])"]
    return [*lines, line] if texts else lines


def _observed(model: Model) -> str:
    return model.outcome.text if model.outcome.text.isidentifier() else model.names["outcome"]


def _observations(model: Model) -> Iterator[str]:
    if _observed(model) != model.outcome.text:
        yield f"{_observed(model)} = {model.outcome.text}"
    if model.outcome.censoring:
        yield f"{model.names['censored']} = {model.outcome.censoring}"


def _population(model: Model, group: Group) -> Iterator[str]:
    sd, effects = (model.names[f"{kind}_{group.stem}"] for kind in ("sd", "r"))
    starting = {run.start: model.names[name] for name, run in group.blocks.items()}
    ends = sorted({0, len(group.labels), *starting, *(run.stop for run in group.blocks.values())})
    for start, stop in pairwise(ends):
        some, own = (
            (effects, sd) if len(ends) == 2 else (f"{effects}[:, {start}:{stop}]", f"{sd}[{start}:{stop}]")
        )
        if start in starting:
            yield f"{some} ~ multivariate_normal(0, cholesky={own}[:, None] * cholesky({starting[start]}))"
        else:
            yield f"{some} ~ normal(0, {own})"


def _uncentred(model: Model, group: Group) -> list[str]:
    """The group's effects and their population, with the intercept where the predictors are 0."""
    size, kinds = len(group.effects), ("sd", "cor", "r")
    centred_sd, centred_cor, centred_r = (model.names[f"{kind}_{group.stem}"] for kind in kinds)
    sd, cor, r, shift, cov = (
        model.name(f"{x}_{group.name}", assigned=True) for x in (*kinds, "shift", "cov")
    )
    return [
        f"{shift} = eye({size}) - outer([0, {', '.join(map(literal, group.centres))}], eye({size})[0])",
        f"{r} = {centred_r} @ {shift}",
        f"{cov} = transpose({shift}) @ (outer({centred_sd}, {centred_sd}) * {centred_cor}) @ {shift}",
        f"{sd} = sqrt(diag({cov}))",
        f"{cor} = where(eye({size}), 1, {cov} / outer({sd}, {sd}))",
    ]


def predictor(model: Model, indices: Sequence[str | None]) -> str:
    """`eta`, from what picks each row's level of each group. None leaves a group out."""
    regression, names, several = model.regression, model.names, bool(model.outcome.categories)
    as_column, terms = "[:, None]" if several else "", []
    if "intercept" in names:
        terms.append(names["intercept"] + ("[None, :]" if several and not regression.fixed else ""))
    if regression.fixed:
        terms.append(f"{names['X']} @ {names['beta']}")
    terms += [operand(offset.text) + as_column for offset in regression.offsets]
    for group, index in zip(regression.groups, indices, strict=True):
        labels = group.labels
        for number, effect in enumerate(group.effects if index else ()):
            which = f"{number}::{len(group.effects)}" if several else literal(labels[number])
            times = f" * {operand(effect.text)}{as_column}" if effect.text else ""
            terms.append(f"{names[f'r_{group.stem}']}[{index}, {which}]{times}")
    return " + ".join(terms) or "0"


def _filled(model: Model, template: str) -> str:
    eta, trials = model.names["eta"], model.outcome.trials
    if model.outcome.categories:
        # The first category's log odds are 0.
        eta = f"concatenate(zeros([len({eta}), 1]), {eta}, axis=1)"
    mu = LINKS[model.regression.link].inverse.format(eta=eta)
    return template.format_map(
        model.names | {"eta": eta, "mu": mu, "trials": operand(trials.text) if trials else ""}
    )


def _distribution(model: Model, suffix: str = "", at: str = "") -> str:
    """That of an outcome that is no extra zero. With a suffix such as `_logpdf`, that function of it."""
    template = model.family.by_link.get(model.regression.link, model.family.distribution)
    name, _, arguments = _filled(model, template).partition("(")
    return f"{name}{suffix}({at and f'{at}, '}{arguments}"


def mean(model: Model) -> str:
    """For an outcome with categories, the chance of each, along the second axis."""
    if model.family.outcome in ("ordered", "factor"):
        chances = (_distribution(model, "_pdf", str(number)) for number in range(len(model.outcome.levels)))
        return f"transpose([{', '.join(chances)}])"
    return _filled(model, model.family.mean)


def draw(model: Model) -> str:
    if zi := model.names.get("zi"):
        return f"bernoulli_rng(1 - {zi}, size=len({model.names['eta']})) * {_distribution(model, '_rng')}"
    return _distribution(model, "_rng")


def log_likelihood(model: Model) -> str:
    """Of each row."""
    y, sides = _observed(model), model.outcome.censored
    text = _distribution(model, "_logpdf", y)
    if zi := model.names.get("zi"):
        zero = f"logaddexp(log({zi}), log1p(-{zi}) + {_distribution(model, '_logpdf', '0')})"
        return f"where({y} == 0, {zero}, log1p(-{zi}) + {text})"
    for side, suffix in ((1, "_logccdf"), (-1, "_logcdf")):
        if sides is not None and side in sides:
            text = f"where({model.names['censored']} == {side}, {_distribution(model, suffix, y)}, {text})"
    return text


def _support(model: Model) -> Iterator[str]:
    if model.family.links[0] == "log" != model.regression.link:
        yield f"require {model.names['eta']} > 0"


def _likelihood(model: Model) -> str:
    if "zi" in model.names or model.outcome.censoring:
        return f"target += {log_likelihood(model)}"
    return f"{_observed(model)} ~ {_distribution(model)}"
