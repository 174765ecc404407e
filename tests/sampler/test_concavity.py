import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hastings_sampler.spec import parse_target
from hastings_sampler.structure.concavity import is_log_concave
from hastings_sampler.targets import build_target, log_density_at

DATA = {"x": [[1, -2], [0.5, 3], [-1, 1]], "y": [0, 1, 1], "signs": [1, -1], "group": [0, 1, 1]}


def written(model, **declared):
    variables = [{"name": "a"} | declared, {"name": "b", "shape": [2]}]
    return build_target(parse_target({"variables": variables, "data": DATA, "model": model}))


@pytest.mark.parametrize(
    "model",
    [
        "b ~ normal(0, 2); y ~ bernoulli(logit=a + x @ b)",
        "b ~ laplace(0, 2); y ~ poisson(exp(a + b[group]))",
        "b ~ normal(a, 1); y ~ normal(x @ b, 2)",
    ],
)
def test_regressions_are_proved_concave(model):
    assert is_log_concave(written(model))


@pytest.mark.parametrize(
    "model",
    [
        "b ~ cauchy(0, 2); y ~ bernoulli(logit=a + x @ b)",
        "b ~ normal(0, exp(a))",
        "y ~ normal(a * (x @ b), 1)",
        "target += -(a * a - 1) ** 2 - sum(b * b)",
        "target += -a * a + sum(signs * exp(b))",
        "target += -abs(abs(a) - 1) - sum(b * b)",
        "target += logaddexp(-(a - 3) ** 2, -(a + 3) ** 2) - sum(b * b)",
    ],
)
def test_others_are_not(model):
    assert not is_log_concave(written(model))


def test_a_variable_of_another_type_is_not():
    assert not is_log_concave(written("b ~ normal(a, 1)", type="integer", lower=0, upper=9))


EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b[0]", "b[1]", "sum(signs * b)"]),
    lambda inner: st.one_of(
        st.builds(
            str.format, st.sampled_from(["-({})", "exp({})", "abs({})", "({}) ** 2", "-2 * ({})"]), inner
        ),
        st.builds(
            str.format, st.sampled_from(["log({})", "({}) / 3", "1 / ({})", "sum(signs * ({}))"]), inner
        ),
        st.builds(str.format, st.sampled_from(["{} + {}", "{} - ({})", "({}) * ({})"]), inner, inner),
        st.builds(str.format, st.sampled_from(["maximum({}, {})", "minimum({}, {})"]), inner, inner),
    ),
    max_leaves=4,
)


def test_what_is_proved_concave_lies_above_its_chords():
    ends = np.random.default_rng(0).uniform(-1, 1, (2, 200, 3))
    proved = set()

    @settings(max_examples=150, deadline=None, derandomize=True)
    @given(EXPRESSIONS)
    def check(expression):
        target = written(f"target += {expression} + 0.001 * (a + sum(b))")
        if is_log_concave(target):
            proved.add(expression)
            first, second, middle = (log_density_at(target, points) for points in (*ends, ends.mean(axis=0)))
            chord = (first + second) / 2
            assert not (np.nan_to_num(middle, nan=-np.inf) < chord - 1e-9 * (1 + abs(chord))).any()

    check()
    assert len(proved) > 15
