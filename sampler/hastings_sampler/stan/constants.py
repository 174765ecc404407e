"""The terms that Stan leaves out of `~` and `_lupdf`: those in which no argument depends on a parameter.

They shift the log density by a constant, unless parameters decide whether or how it counts. So they are
taken out only within branches, loops that may end early and functions, and from `_lupdf`.
"""

import math
from collections.abc import Callable, Sequence

from hastings_sampler import graph
from hastings_sampler.graph import Node, Operand, lgamma, log
from hastings_sampler.language.site import Site
from hastings_sampler.language.syntax import Apply, Expression, Name
from hastings_sampler.stan.context import Context, Typed, joined
from hastings_sampler.stan.signatures import same_size

# Each is a function of the arguments at these places, of which the outcome's is 0.
Terms = dict[str, Callable[..., Operand]]

_ROOT_TWO_PI: Terms = {"": lambda: -0.5 * math.log(2 * math.pi)}
_SCALE: Terms = {"2": lambda scale: -log(scale)}
_GAMMA: Terms = {"1": lambda a: -lgamma(a), "12": lambda a, b: a * log(b)}
_POWER: Terms = {"01": lambda y, a: (a - 1) * log(y)}
_FACTORIAL: Terms = {"0": lambda n: -lgamma(n + 1)}
_CHOICES: Terms = {"01": lambda n, trials: graph.lchoose(trials, n)}
_FAILURES: Terms = {"02": lambda n, size: graph.lchoose(n + size - 1, n)}
TERMS: dict[str, Terms] = {
    "std_normal": _ROOT_TWO_PI,
    "normal": _ROOT_TWO_PI | _SCALE,
    "skew_normal": _ROOT_TWO_PI | _SCALE | {"012": lambda y, mu, sd: -0.5 * ((y - mu) / sd) ** 2},
    "lognormal": _SCALE | {"0": lambda y: -log(y)},
    "student_t": {
        "": lambda: -0.5 * math.log(math.pi),
        "1": lambda df: lgamma(df / 2 + 0.5) - lgamma(df / 2) - 0.5 * log(df),
        "3": _SCALE["2"],
    },
    "cauchy": _SCALE | {"": lambda: -math.log(math.pi)},
    "double_exponential": _SCALE | {"": lambda: -math.log(2)},
    **dict.fromkeys(("logistic", "gumbel"), _SCALE),
    "exponential": {"1": log},
    "gamma": _GAMMA | _POWER | {"02": lambda y, b: -b * y},
    "inv_gamma": _GAMMA | {"01": lambda y, a: -(a + 1) * log(y), "02": lambda y, b: -b / y},
    "weibull": _POWER | {"1": log, "12": lambda a, scale: -a * log(scale)},
    "beta": _POWER
    | dict.fromkeys("12", _GAMMA["1"])
    | {"12": lambda a, b: lgamma(a + b), "02": lambda y, b: (b - 1) * graph.log1p(-y)},
    "uniform": {"12": lambda a, b: -log(b - a)},
    **dict.fromkeys(("poisson", "poisson_log"), _FACTORIAL),
    **dict.fromkeys(("binomial", "binomial_logit", "beta_binomial"), _CHOICES),
    "neg_binomial_2": _FAILURES | {"01": lambda n, mu: n * log(mu)},
    "neg_binomial_2_log": _FAILURES | {"01": lambda n, eta: n * eta},
    **{name: {} for name in ("bernoulli", "bernoulli_logit", "categorical", "categorical_logit")},
    "ordered_logistic": {},
}


def without_constants(
    context: Context, name: str, arguments: Sequence[Typed], density: Expression
) -> Expression:
    """What Stan makes of the `density` of a built-in `name`, such as `normal_lpdf`, at these arguments."""
    family, span = name.rpartition("_")[0], density.span
    if family not in TERMS:

        def refuse_if_chosen(site: Site) -> Node:
            if site.active.varying:
                raise ValueError(
                    f"Parameters decide whether this counts, so its constants matter. Write `{name}(...)`."
                )
            return graph.constant(0.0)

        return joined(density, ("+", Apply(span, 0, refuse_if_chosen, ())))
    owners = [_owners(context, argument) for argument in arguments]

    def build(site: Site, whole: Node, *values: Node) -> Node:
        fixed = {
            str(place)
            for place, (value, each) in enumerate(zip(values, owners, strict=True))
            if each <= (set() if value.varying else {"argument", "index"})
        }
        if len(fixed) == len(values):
            return graph.constant(0.0)
        for places, term in TERMS[family].items():
            if fixed.issuperset(places):
                each = graph.as_node(term(*(values[int(place)] for place in places)))
                # One that is not finite is at an edge of the support, where the whole has the last word.
                whole -= graph.sum(
                    graph.broadcast(graph.where(graph.is_finite(each), each, 0.0), same_size(*values))
                )
        return whole

    return Apply(span, 0, build, (density, *(argument.value for argument in arguments)))


def _owners(context: Context, argument: Typed) -> set[str]:
    """Who declares the reals that it reads, other than data. To Stan, no local real is fixed."""
    names = (each.name.partition(".")[0] for each in argument.value.walk() if isinstance(each, Name))
    symbols = [context.names[name] for name in names if name in context.names and argument.type.base != "int"]
    return {each.owner for each in symbols if each.type.base != "int"} - {"data", "transformed data"}
