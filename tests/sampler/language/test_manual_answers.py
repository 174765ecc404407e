"""The specs and the figures of "From mhsample and R" give the answers that the page states."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from hastings_sampler import graph, sample
from hastings_sampler.language import build_derived
from hastings_sampler.limits import Limits
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import at, build

PAGE = (Path(__file__).parents[3] / "docs" / "from-mhsample-and-r.md").read_text(encoding="utf-8")
MATLAB, R = (
    [json.loads(block) for block in re.findall(r"```json\n(.*?)```", part, re.DOTALL)]
    for part in PAGE.split("## A loop in R")
)
# What R means by the arguments in each row of the page's table.
IN_R = {
    "mean = 1, sd = 2": stats.norm(1, 2),
    "dt df = 5": stats.t(5),
    "dchisq df = 5": stats.chi2(5),
    "df = 5, ncp = 2": stats.ncx2(5, 2),
    "rate = 2": stats.expon(scale=1 / 2),
    "shape1 = 2, shape2 = 3": stats.beta(2, 3),
    "shape = 2, rate = 3": stats.gamma(2, scale=1 / 3),
    "min = 0, max = 100": stats.uniform(0, 100),
    "size = 10, prob = 0.3": stats.binom(10, 0.3),
    "prob = 0.3": stats.geom(0.3, loc=-1),
    "lambda = 4": stats.poisson(4),
}
ROWS = re.findall(r"^\| `(d\w+)`, `r\w+` \| `(.*?)` \| `(\w+)\((.*?)\)`", PAGE, re.MULTILINE)


def assert_mean(values, truth, precision):
    means = values.reshape(40, -1).mean(axis=1)
    assert abs(means.mean() - truth) < 5 * means.std(ddof=1) / np.sqrt(40) < precision


def test_the_page_was_read_whole():
    assert (len(MATLAB), len(R), len(ROWS)) == (5, 2, len(IN_R))


@pytest.mark.parametrize("spec", MATLAB)
def test_an_mhsample_example_finds_the_second_moment(spec):
    result = sample(spec)
    assert result.samples.transpose(1, 2, 0).shape == (spec["draws"], 2, spec.get("chains", 8))
    assert_mean(result.samples[..., 1], 8.3349, precision=1)


@pytest.mark.parametrize("spec", R)
def test_an_r_example_finds_the_median(spec):
    truth = stats.invgamma(1.5, scale=2)
    assert (round(truth.median(), 3), round(truth.sf(100), 3)) == (1.691, 0.002)
    assert_mean(sample(spec).samples < 1.691, 0.5, precision=0.05)


def test_the_upside_down_ratio_has_the_median_that_the_page_gives():
    wrong = build(density="x^-2.5 * exp(-2/x) * chi_squared_pdf(x, 5)^2")
    grid = np.arange(0.0005, 60, 0.001)
    mass = np.cumsum(np.exp(log_density_at(wrong, grid[:, None])))
    assert np.interp(mass[-1] / 2, mass, grid + 0.0005) == pytest.approx(2.256, abs=1e-3)


@pytest.mark.parametrize(("function", "in_r", "name", "arguments"), ROWS)
def test_a_row_of_the_table_of_names_means_what_r_means(function, in_r, name, arguments):
    reference = IN_R.get(in_r) or IN_R[f"{function} {in_r}"]
    target, x = build(density=f"{name}_pdf(x, {arguments})"), reference.ppf(0.7)
    assert np.exp(at(target, x)) == pytest.approx(
        reference.pdf(x) if hasattr(reference, "pdf") else reference.pmf(x)
    )
    derived = build_derived(target, {"d": f"{name}_rng({arguments}, size=4000)"}, Limits())
    draws = derived.values(graph.zeros((1,)), graph.Random(graph.data(7)))
    assert_mean(graph.evaluate({"d": draws}, {})["d"] <= x, reference.cdf(x), precision=0.05)
