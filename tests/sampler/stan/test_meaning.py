"""Our programs mean to us what they mean to Stan."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import stanli

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.graph import Random
from hastings_sampler.naming import column_names
from hastings_sampler.stan.calls import built_in
from hastings_sampler.stan.constants import TERMS
from hastings_sampler.targets import log_density_at
from tests.sampler.language.building import build

PROGRAMS = sorted(Path(__file__).with_name("programs").glob("*.stan"))
DATA = {
    "N": 6,
    "y": [0.4, -1.2, 2.1, 0.3, -0.1, 1.5],
    "k": [0, 3, 1, 0, 5, 2],
    "group": [1, 3, 3, 2, 1, 1],
    "X": np.random.default_rng(1).normal(size=(6, 3)).tolist(),
}


def ours(target, points):
    position = graph.placeholder("position", (target.dimensions,))
    density, slope = graph.value_and_gradient(target.log_density, position)
    quantities = target.quantities(Random(graph.data(1)))
    values = {each.name: target.at(graph.flatten(each.value), target.split(position)) for each in quantities}
    found = Kernel({"log density": density, "its gradient": slope, **values}, 4)({"position": points})
    return found | {
        c: found[each.name][:, i]
        for each in quantities
        for i, c in enumerate(column_names(each.name, each.value.shape, 1))
    }


def stans_row(stan, free):
    """A step too short to move leaves a draw at its start."""
    fit = stan.sample(
        chains=1,
        warmup=0,
        samples=1,
        inits=free,
        step_size=1e-100,
        max_depth=1,
        adapt_engaged=False,
        refresh=0,
    )
    return {name: fit[name].item() for name in fit.names}


@pytest.mark.filterwarnings("ignore:stanli")
@pytest.mark.parametrize("path", PROGRAMS, ids=lambda path: path.stem)
def test_density_gradient_and_quantities_are_stans(path):
    """No parameter is constrained, so that Stan's free vector is our position in another order."""
    target, stan = (
        build(stan=path.read_text(), data=DATA),
        stanli.Model(stan_code=path.read_text(), data=DATA),
    )
    free = np.random.default_rng(2).normal(size=(4, target.dimensions))
    rows = [stans_row(stan, each) for each in free]
    numbering = stans_row(stan, np.arange(target.dimensions) / 1024)
    order = [round(1024 * numbering[column]) for column in target.columns]
    found = ours(target, free[:, order])
    densities, slopes = zip(*map(stan.log_prob_grad, free), strict=True)
    assert np.ptp(found["log density"] - densities) < 1e-9
    np.testing.assert_allclose(found["its gradient"], np.array(slopes)[:, order], rtol=1e-6, atol=1e-9)
    for column in rows[0].keys() - set(target.columns):
        np.testing.assert_allclose(found[column], [row[column] for row in rows], rtol=1e-10, err_msg=column)


@pytest.mark.parametrize("family", TERMS)
def test_a_branch_on_parameters_drops_the_constants_that_stan_drops(family):
    """Each real argument is data in some statements, and depends on the parameter in others."""
    (overload, *_) = built_in().get(f"{family}_lpdf") or built_in()[f"{family}_lpmf"]
    numbers = {"ints": ["{1, 1}", "{3, 4}"], "reals": ["[0.4, 0.5]'", "0.3", "0.8", "1.5"]}
    choices = []
    for place, kind in enumerate(overload.usage[1:-1].split(", ")):
        value = numbers[kind][place] if kind in numbers else "[0.4, 0.6]'"
        varied = f"{value} * inv_logit(3 + a)" if kind == "reals" else "[0.4 + a / 99, 0.6 - a / 99]'"
        choices.append([value] if kind == "ints" else [value, varied])
    statements = "".join(f"{y} ~ {family}({', '.join(rest)});" for y, *rest in product(*choices))
    program = f"parameters {{ real a; }} model {{ target += a; if (a > 0) {{ {statements} }} }}"
    stan, points = stanli.Model(stan_code=program), [[-1.0], [1.0]]
    expected = [stan.log_prob_grad(point)[0] for point in points]
    np.testing.assert_allclose(log_density_at(build(stan=program), points), expected)
