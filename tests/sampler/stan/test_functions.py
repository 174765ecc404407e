"""Stan's functions, and their gradients, in our kernels and our evaluator against stanli."""

import numpy as np
import pytest
import stanli

from hastings_sampler import graph
from hastings_sampler.codegen import Kernel
from hastings_sampler.errors import SpecError
from hastings_sampler.stan.functions import TABLE
from tests.sampler.language.building import at, build
from tests.sampler.stan.function_cases import CALLS, DATA, FORMULAS, FUNCTIONS, LOCALS, PARAMETERS, VALUES

PAIRS = [(call, call) for line in CALLS.strip().splitlines() for call in line.split("; ")]
PAIRS += FORMULAS.items()
GROUPS = [PAIRS[start : start + 24] for start in range(0, len(PAIRS), 24)]


def program(calls):
    terms = "".join(f"target += {1 + number / 7} * mix({call});\n" for number, call in enumerate(calls))
    blocks = {"functions": FUNCTIONS, "data": DATA, "parameters": PARAMETERS, "model": LOCALS + terms}
    return "\n".join(f"{name} {{{body}}}" for name, body in blocks.items())


def compare(pairs):
    calls, formulas = zip(*pairs, strict=True)
    target, stan = (
        build(stan=program(calls), data=VALUES),
        stanli.Model(stan_code=program(formulas), data=VALUES),
    )
    numbers = iter(range(target.dimensions))
    places = {
        each.name: np.fromiter(numbers, float, each.size).reshape(each.shape) for each in target.variables
    }
    order, points = (
        stan.unconstrain(places).astype(int),
        np.random.default_rng(0).normal(size=(4, target.dimensions)),
    )
    density, slope = graph.value_and_gradient(
        target.log_density, graph.placeholder("at", (target.dimensions,))
    )
    found = Kernel({"density": density, "slope": slope}, 4)({"at": points})
    densities, slopes = zip(*map(stan.log_prob_grad, points[:, order]), strict=True)
    evaluated = graph.evaluate({"density": density}, {"at": points})["density"]
    np.testing.assert_allclose([found["density"], evaluated], [densities] * 2, rtol=1e-10, equal_nan=False)
    np.testing.assert_allclose(found["slope"][:, order], slopes, rtol=1e-8, atol=1e-9, equal_nan=False)


@pytest.mark.filterwarnings("ignore:stanli")
@pytest.mark.parametrize("pairs", GROUPS, ids=lambda pairs: pairs[0][0])
def test_values_and_gradients_are_stans(pairs):
    """Many calls share a program, which is quick. If it fails, the call at fault is looked for."""
    try:
        compare(pairs)
    except Exception:
        for pair in pairs:
            print("Trying", pair[0])
            compare([pair])
        raise


def test_every_name_is_tried():
    """Those that draw or add a Jacobian have tests of their own."""
    text = " ".join(call for call, _ in PAIRS)
    assert [name for name in TABLE.overloads if f"{name}(" not in text and "_jacobian" not in name] == [
        "hmm_latent_rng"
    ]


def agree(text, data, size):
    point = np.random.default_rng(1).normal(size=size)
    expected = stanli.Model(stan_code=text, data=data).log_prob_grad(point)[0]
    target = build(stan=text, data=data)
    assert at(target, *point) == pytest.approx(expected, 1e-11)
    return len(graph.ordered([target.formula]))


def test_jacobians_are_stans():
    calls = ["lower_bound(v, -1)", "upper_bound(v, v[1])", "lower_upper_bound(v, -1, 2)", "ordered(v)"]
    calls += [
        "offset_multiplier(v, 1, 3)",
        "positive_ordered(v)",
        "simplex(v)",
        "sum_to_zero(v)",
        "unit_vector(v)",
    ]
    sums = " + ".join(call.replace("(", "_jacobian(") + "[2]" for call in calls)
    blocks = f"transformed parameters {{ real y = {sums}; }} model {{ target += y; }}"
    agree("parameters { vector[3] v; } " + blocks, {}, 3)


def test_lengths_may_change_from_job_to_job_and_row_to_row():
    text = """
        functions {
          vector job(vector v, vector own, array[] real x, array[] int k) {
            return head(v, k[1]) * own[1] + x[1];
          }
        }
        data { array[300, 1] int k; array[300, 1] real x; }
        parameters { vector[4] v; array[300] vector[1] own; }
        model {
          target += sin(cumulative_sum(map_rect(job, v, own, x, k)));
          for (n in 1:300) target += own[n, 1] * sd(tail(v, max(k[n, 1], 1)));
        }
    """
    counts = np.random.default_rng(0).integers(0, 5, (300, 1))
    assert agree(text, {"k": counts.tolist(), "x": (counts / 7).tolist()}, 304) < 300


def test_hidden_states_count_from_one():
    text = """
        parameters { real a; } model { a ~ std_normal(); }
        generated quantities {
          matrix[2, 3] logs = [[a, -99, 0], [-99, a, -99]];
          array[3] int z = hmm_latent_rng(logs, rep_matrix(0.5, 2, 2), [0.5, 0.5]');
        }
    """
    target = build(stan=text)
    _, states = target.quantities(graph.Random(graph.data(1)))
    drawn = target.at(states.value, target.split(graph.data([0.3])))
    assert graph.evaluate({"states": drawn}, {})["states"].tolist() == [[1, 2, 1]]


@pytest.mark.parametrize(
    ("call", "why"),
    [
        ("dot_product(v, u)", r"sizes \[3\] and \[2\] must be the same"),
        ("fmax(v, head(v, 1))", "must be the same"),
        ("append_col(v, u)", "3 and 2 rows"),
        ("diag_pre_multiply(u, B)", "diagonal has 2 elements"),
        ("to_matrix(v, 2, 2)", "3 elements don't fill"),
        ("quad_form(A, u)", "no matrix product"),
        ("mean(head(v, 0))", "at least one element"),
        ("cholesky_decompose(Z[:, :3])", "must be symmetric"),
        ("csr_matrix_times_vector(3, 2, v, cs, us, u)", "column must be from 1 to 2"),
        ("csr_extract_w(A)", "known from the data"),
        ("map_rect(job, u, ws, ys, ks)", "an element for each job"),
        ("identity_matrix(100000)", "the limit is"),
        ("cov_matrix_constrain(v, 2)", "not supported"),
    ],
)
def test_a_refusal(call, why):
    with pytest.raises(SpecError, match=why):
        build(stan=program([call]), data=VALUES)
