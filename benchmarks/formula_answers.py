"""Each family's posterior against maximum likelihood in statsmodels, which is then saved for the tests.

python -m benchmarks.formula_answers [--save]
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from statsmodels.base.model import GenericLikelihoodModel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

from benchmarks import harness
from benchmarks.formula_cases import FORMULAS, table, target
from hastings_sampler import sample

SAVED = Path(__file__).parents[1] / "tests/sampler/formulas/answers.json"
DATA = pd.DataFrame(table())
X = np.column_stack([np.ones(len(DATA)), DATA.x, DATA.site == "north", DATA.site == "west"])
LINKS, FAMILIES = sm.families.links, sm.families
# A fit's estimates in the order of our columns, and its log likelihood.
Answer = tuple[list[float], float]


class Weibull(GenericLikelihoodModel):
    """statsmodels has none of its own."""

    def loglikeobs(self, params: np.ndarray) -> np.ndarray:
        times = stats.weibull_min(
            params[-1], scale=np.exp(X @ params[:-1]) / special.gamma(1 + 1 / params[-1])
        )
        return np.where(DATA.running, times.logsf(DATA.time), times.logpdf(DATA.time))


def glm(y: object, family: object, design: np.ndarray = X, **more: object) -> Answer:
    fit = sm.GLM(y, design, family, **more).fit()
    return list(fit.params), fit.llf


def normal(y: pd.Series, design: np.ndarray, link: object) -> Answer:
    model = sm.GLM(y, design, FAMILIES.Gaussian(link))
    variance = np.mean((fit := model.fit()).resid_response ** 2)
    return [*fit.params, np.sqrt(variance)], model.loglike(fit.params, variance)


def gamma(design: np.ndarray, link: object) -> Answer:
    model = sm.GLM(DATA.amount, design, FAMILIES.Gamma(link))
    shape = stats.gamma.fit(DATA.amount / (fit := model.fit()).mu, floc=0)[0]
    return [*fit.params, shape], model.loglike(fit.params, 1 / shape)


def optimised(model: object, ours: object, **options: object) -> Answer:
    fit = model.fit(method="bfgs", maxiter=1000, disp=False, **options)
    return list(ours(np.asarray(fit.params))), fit.llf


def ordinal(link: str) -> Answer:
    model = OrderedModel(DATA.rating, X[:, 1:], distr=link)
    return optimised(model, lambda p: [*model.transform_threshold_params(p)[1:-1], *p[:3]])


def answers() -> dict[str, Answer]:
    pair, cured = np.column_stack([DATA.hits, DATA.n - DATA.hits]), 1.0 * (DATA.cured == "yes")
    crossed = smf.ols("real ~ x * site", DATA).exog[:, [0, 3, 1, 2, 4, 5]]
    logs = normal(np.log(DATA.amount), X, LINKS.Identity())
    return {
        "gaussian": normal(DATA.real, crossed, LINKS.Identity()),
        "gaussian log": normal(DATA.real, X, LINKS.Log()),
        "student": optimised(TLinearModel(DATA.wild, X), lambda p: [*p[:4], p[5], p[4]]),
        "bernoulli": glm(cured, FAMILIES.Binomial()),
        "bernoulli probit": glm(cured, FAMILIES.Binomial(LINKS.Probit())),
        "binomial": glm(pair, FAMILIES.Binomial()),
        "binomial cloglog": glm(pair, FAMILIES.Binomial(LINKS.CLogLog())),
        "poisson": glm(DATA["count"], FAMILIES.Poisson(), exposure=DATA.n),
        "poisson identity": glm(DATA.steady, FAMILIES.Poisson(LINKS.Identity())),
        "negative_binomial": optimised(sm.NegativeBinomial(DATA.dispersed, X), lambda p: [*p[:4], 1 / p[4]]),
        "zero_inflated_poisson": optimised(
            sm.ZeroInflatedPoisson(DATA.inflated, X), lambda p: [*p[1:], special.expit(p[0])]
        ),
        "zero_inflated_negative_binomial": optimised(
            sm.ZeroInflatedNegativeBinomialP(DATA.both, X), lambda p: [*p[1:5], 1 / p[5], special.expit(p[0])]
        ),
        "gamma": gamma(X, LINKS.Log()),
        "gamma inverse": gamma(X[:, [0, 2, 3]], LINKS.InversePower()),
        "lognormal": (logs[0], logs[1] - np.log(DATA.amount).sum()),
        "weibull": optimised(Weibull(DATA.time, X), list, start_params=[0, 0, 0, 0, 1]),
        "beta": optimised(BetaModel(DATA.share, X), lambda p: [*p[:4], np.exp(p[4])]),
        "ordinal": ordinal("logit"),
        "ordinal probit": ordinal("probit"),
        "categorical": optimised(sm.MNLogit(DATA.choice, X), np.ravel),
    }


def main() -> None:
    parser = harness.options(__doc__)
    parser.add_argument("--save", action="store_true", help="write the estimates for the tests")
    arguments = parser.parse_args()
    with warnings.catch_warnings(action="ignore"):
        found = answers()
    if arguments.save:
        rows = (
            json.dumps({case: [np.round(x, 7).tolist() for x in each]})[1:-1] for case, each in found.items()
        )
        SAVED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
    harness.print_header("The posterior's medians from the estimates", "Family", "Passed", "Furthest, in sd")
    for case in harness.chosen(FORMULAS, arguments):
        result = sample({"target": target(case), "seed": 1})
        draws = result.samples.reshape(-1, len(result.columns))
        furthest = np.max(abs(np.median(draws, axis=0) - found[case][0]) / draws.std(axis=0))
        harness.print_row(case, result.passed, harness.number(furthest))


if __name__ == "__main__":
    main()
