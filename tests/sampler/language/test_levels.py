"""Text is a factor, levels name the columns, and gaps and dates are what they seem."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hastings_sampler import SpecError, sample
from hastings_sampler.data import as_json, as_table
from hastings_sampler.language import build_derived
from hastings_sampler.limits import Limits
from hastings_sampler.naming import arrays_of, column_names
from hastings_sampler.table import numbered
from tests.sampler.language.building import at, build, in_kernel

DATA = {
    "city": ["York", "Berlin", "Leeds", "York"],
    "away": ["Leeds", "York", "York", "Leeds"],
    "id": [308, 12, 308, 5],
    "g": [1, 2, 3, 3],
    "y": [1.0, 2.0, 3.0, 4.0],
    "gappy": [1.0, None, 3.0, None],
    "seen": [1, 0, 1, 0],
    "size": {"values": ["High", "Low", "Medium", "Low"], "levels": ["Low", "Medium", "High"]},
    "day": {"values": ["2024-02-28", "2024-03-01", "2024-03-01T12:00", "2024-03-05"], "type": "date"},
}


def model(text, shape="city", **fields):
    return build(variables=[{"name": "mu", "shape": shape}], data=DATA, model=text, **fields)


@pytest.mark.parametrize(
    ("shape", "labels"),
    [
        ("city", "Berlin Leeds York"),
        ("id", "5 12 308"),
        ("size", "Low Medium High"),
        ("day", "2024-02-28 2024-03-01 2024-03-01T12:00:00 2024-03-05"),
        ("city[y > 2]", "Leeds York"),
        ("levels(away, city)", "Berlin Leeds York"),
        ("levels(id, g)", "1 2 3 5 12 308"),
        ("len(y) - 2", "0 1"),
        ("factor(away, g)", "Leeds:1 Leeds:3 York:2 York:3"),
        (["away", ["intercept", "Days"]], "Leeds,intercept Leeds,Days York,intercept York,Days"),
    ],
)
def test_a_shape_from_the_data_names_the_columns(shape, labels):
    assert model("mu ~ normal(0, 1)", shape).columns == tuple(f"mu[{label}]" for label in labels.split())


@pytest.mark.parametrize(
    ("shape", "text", "expected"),
    [
        ("city", "target += y * mu[city]", 500 + 2 + 30),
        ("city", "target += y * mu[away]", 50 + 500),
        ("city", "target += mu[\"Leeds\"] + mu['York'] + mu[0]", 111),
        ("city", "t = 2 * mu; c = away; target += t[c]", 440),
        ("city", "for i in range(4) { target += y[i] * mu[away[i]] }", 550),
        ("city", "def f(v, c) { return sum(v[c]) }\ntarget += f(mu, away)", 220),
        ("city", 'target += mu[0] * y[city == "York"]', 5),
        ("city", 'for i in range(4) { if city[i] != "York" { target += y[i] * mu[0] } }', 5),
        ("city", "target += mu[0] * y * (city == away[0])", 3),
        ("city", "target += mu[0] * y * level_number(city)", 13),
        ("city", 'target += mu[0] * y * (size >= "Medium")', 4),
        ("city", "target += mu * group_sum(y, city, 3)", 532),
        ("id", "target += mu * group_sum(y, id, 3)", 424),
        (3, "target += y * mu[city]", 532),
        (3, "target += y * mu[factor(id)]", 400 + 20 + 4),
        ("id", "target += y * mu[id]", 424),
        ("id", "target += y * (eye(3) @ mu)[id]", 424),
        ("id", "for i in range(4) { target += y[i] * mu[id[i]] }", 424),
        ("id", 'target += mu[308] + mu["12"] + mu[0] + id[3] * mu[0]', 116),
        ("g", "target += y * mu[g]", 721),
        ("g", "target += y * mu[g - 1]", 721),
        ("city", "target += mu[0] * gappy[seen == 1]", 4),
        ("city", "target += mu[0] * gappy[not missing(gappy)] * len(gappy)", 16),
        ("city", "target += where(seen == 1, mu[0] * gappy, 0)", 4),
        ("city", "for i in range(4) { if not missing(gappy[i]) { target += mu[0] * gappy[i] } }", 4),
        ("city", 'target += mu[0] * (day - date("2024-02-28"))', 10.5),
        ("city", 'target += mu[0] * y * ("2024-03-01" < day)', 7),
    ],
)
def test_meaning(shape, text, expected):
    assert at(model(text, shape), 1, 10, 100) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("shape", "text", "message"),
    [
        (
            "city",
            "y ~ normal(mu[0] * city, 1)",
            r"`city` is text.*Row 1, column 'city' holds 'York'.*effect\[",
        ),
        ("city", "city ~ normal(mu[0], 1)", "is text"),
        ("city", "target += city", "is text"),
        ("city", "c = city[1:]; target += log(c)", "`c` is text"),
        ("city", "def f(c) { return c + 1 }\ntarget += f(city)", "`c` is text"),
        ("city", "def f(c) { return c }\ntarget += f(city)", "`c` is text"),
        ("city", "a = zeros(4); for i in range(4) { a[i] = city[i] }", "is text"),
        ("city", "if mu[0] > 0 { c = city } else { c = y }\ntarget += c", "holds text"),
        ("city", "target += city == 1", 'Write `city == "Berlin"`'),
        ("city", 'target += city == "Leds"', "'Leds', which is not one of the levels"),
        ("city", 'target += city < "Leeds"', "levels with an order"),
        ("city", 'target += day < "soon"', "not a date"),
        ("away", "target += mu[city]", "Row 2, column 'city' holds 'Berlin', which is not"),
        (4, "target += mu[city]", "4 elements with no names, and `city` has 3 levels"),
        ("g", "target += mu[1]", 'Write "1" for that id, or "2"'),
        ("g", "target += mu[id]", "holds '308'"),
        ("city", "gappy ~ normal(mu[0], 1)", "Row 2, column 'gappy' has no value.*drop_missing"),
        ("city", "gappy[y > 2] ~ normal(mu[0], 1)", "Row 4, column 'gappy' has no value"),
        ("city", "for i in range(2, 4) { gappy[i] ~ normal(mu[0], 1) }", "Row 4, column 'gappy'"),
        ("city", "y ~ binomial(2, 0.5)", "Row 3, column 'y' holds 3"),
        ("city", "city ~ ordered_logistic(mu[0], [0, 1])", "needs levels with an order"),
        ("city", "city ~ bernoulli(0.5)", "3 levels, and the distribution 2"),
        ("gappy / 2", "target += 0", "Row 2, column 'gappy' has no value"),
        ([["a", "a"]], "target += 0", "listed twice"),
    ],
)
def test_refusals(shape, text, message):
    with pytest.raises(SpecError, match=message):
        model(text, shape)


def test_text_is_an_outcome_by_its_names():
    target = model("away ~ categorical(logit=mu)", [["York", "Rome", "Leeds"]])
    assert at(target, *np.log([0.5, 0.3, 0.2])) == pytest.approx(2 * np.log(0.5 * 0.2))
    target = model("away ~ bernoulli(mu)", [], levels={"away": ["York", "Leeds"]}, drop_missing=["gappy"])
    assert at(target, 0.25) == pytest.approx(np.log(0.25 * 0.75))
    assert np.isfinite(at(model("size ~ ordered_logistic(mu, [0, 1])", []), 0))


def test_rows_with_gaps_are_left_out_for_one_job():
    target = model("gappy ~ normal(mu[city], 1)", drop_missing=True)
    assert target.columns == ("mu[Leeds]", "mu[York]")
    assert target.settings == {"dropped": 2, "dropped_rows": [2, 4]}
    assert in_kernel(target, [[0, 0]])[0] == pytest.approx(stats.norm.logpdf([1, 3]).sum())
    assert not model("y ~ normal(mu[city], 1)  # gappy", drop_missing=True).settings


def test_derived_columns_inherit_names():
    target = model('t = transpose(mu * 2); target += t["a"]', ["away", ["a", "b"]])
    derived = {"u": "exp(t[:, 0])", "v": "sum(t @ eye(2), axis=1) - u", "w": 'v["b"]', "x": "u[1:]"}
    assert build_derived(target, derived, Limits()).columns[:2] == ("u[a]", "u[b]")
    assert build_derived(target, derived, Limits()).columns[2:] == ("v[a]", "v[b]", "w", "x[0]")


AWKWARD = ["a,b", "a,c", "Leeds, UK", "(0,10]", "x]", "[", '"q"', " pad", "", "7", "é\n", "end,", "\\"]


@pytest.mark.parametrize("labels", [AWKWARD, *([each] for each in AWKWARD), AWKWARD[:2], AWKWARD[2:5]])
def test_any_labels_can_be_read_back(labels):
    for axes in [(labels,), (labels, ["u", "v"]), (["u"], labels), (labels, labels)]:
        names = column_names("r", [len(axis) for axis in axes], 0, tuple(map(tuple, axes)))
        found = arrays_of(["first", *names])["r"]
        assert [list(map(str, axis)) for axis in found.axes] == list(axes)
        assert found.positions == list(range(1, len(names) + 1))


def test_labels_are_quoted_only_where_they_must_be():
    assert column_names("m", [2], 0, (("a,b", "c]"),)) == ["m[a,b]", "m[c]]"]
    assert column_names("m", [2], 0, (("a,b", "a,c"),)) == ['m["a,b"]', 'm["a,c"]']


def test_pandas_keeps_its_order_gaps_and_dates_even_through_json():
    frame = pd.DataFrame(
        {
            "size": pd.Categorical(["High", "Low", "High", None], ["Low", "Unused", "High"], ordered=True),
            "y": pd.array([5, 1, 7, None], "Int64"),
            "day": pd.to_datetime(["2024-01-01", "2024-01-03", "2024-01-01", None]),
            "note": ["a", None, "b", "c"],
        }
    )
    target = {
        "variables": [{"name": "mu", "shape": ["size"]}],
        "model": "y ~ normal(mu[size] + day - min(day), 0.01)",
        "drop_missing": True,
    }
    sent = json.loads(json.dumps({name: as_json(column) for name, column in frame.items()}, allow_nan=False))
    result = sample({"target": target, "seed": 1}, table=frame)
    assert result.columns == ["mu[Low]", "mu[High]"]
    assert result.samples.mean((0, 1)) == pytest.approx([-1, 6], abs=0.01)
    for data in (frame, sent):
        other = build(**target, data=data)
        assert (list(other.columns), at(other, 0, 0)) == (result.columns, at(result.target, 0, 0))


def test_a_job_of_format_1_keeps_text_as_numbers():
    table = numbered(as_table({"soil": ["clay", "sand", "loam"]}))
    assert at(build(table=table, model="target += x * soil + (soil == 1)"), 2) == 7
