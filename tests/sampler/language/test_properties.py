"""Random programs mean the same in NumPy, in the evaluator and in a kernel, and in or out of log space."""

import numpy as np
import pytest

from benchmarks import fuzz_language
from hastings_sampler.targets import log_density_at
from tests.sampler.language import programs
from tests.sampler.language.building import build, in_kernel


def written(**formula):
    return build(variables=programs.VARIABLES, data=programs.DATA, **formula)


def points_and_values(generator, meaning):
    points = generator.normal(size=(5, programs.DIMENSIONS))
    with np.errstate(all="ignore"):
        return points, np.array([meaning(programs.names_at(point)) for point in points], float)


@pytest.mark.parametrize("seed", range(30))
def test_an_expression_agrees_with_numpy_in_the_evaluator_and_the_kernel(seed):
    generator = np.random.default_rng([1, seed])
    text, meaning = programs.expression(generator, "s", 4)
    target, (points, expected) = written(log_density=text), points_and_values(generator, meaning)
    assert log_density_at(target, points) == pytest.approx(expected, rel=1e-8, abs=1e-9), text
    assert in_kernel(target, points) == pytest.approx(expected, rel=1e-8, abs=1e-9), text


@pytest.mark.parametrize("seed", range(120))
def test_a_model_with_a_loop_agrees_with_python(seed):
    generator = np.random.default_rng([2, seed])
    lines, meaning = programs.model(generator)
    target, (points, expected) = written(model=lines), points_and_values(generator, meaning)
    assert log_density_at(target, points) == pytest.approx(expected, rel=1e-8, abs=1e-9), lines
    if seed % 4 == 0:
        assert in_kernel(target, points) == pytest.approx(expected, rel=1e-8, abs=1e-9), lines


@pytest.mark.parametrize("seed", range(300))
def test_a_density_keeps_its_value_and_its_sign_in_log_space(seed):
    generator = np.random.default_rng([3, seed])
    text, meaning = programs.expression(generator, "s", 4)
    points, expected = points_and_values(generator, meaning)
    for sign in (1, -1):
        target = written(density=f"{sign} * {text}")
        found = log_density_at(target, points)
        negative = sign * expected < -1e-9
        assert (found[negative] == np.inf).all(), text
        clear = sign * expected > 1e-9
        assert np.exp(found[clear]) == pytest.approx(sign * expected[clear], rel=1e-7), text
        if seed % 30 == 0:
            assert in_kernel(target, points)[clear | negative] == pytest.approx(found[clear | negative]), text


def test_mangled_programs_are_built_or_refused_and_nothing_else():
    outcomes = [fuzz_language.attempt(fuzz_language.random_spec(seed)) for seed in range(600)]
    assert outcomes.count("built") > 50
    assert outcomes.count("refused") > 50
