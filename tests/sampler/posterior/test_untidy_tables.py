"""Gaps, misspelt levels and odd names, followed from a table to what comes after the fit."""

import datetime

import numpy as np
import pandas as pd
import pytest

from hastings_sampler import SpecError, compare, sample

X = np.round(np.random.default_rng(3).normal(size=12), 2)
Y = np.round(np.exp(X / 2 + np.random.default_rng(4).normal(size=12)), 2)
HITS = [0, 1, 1, 1, 1, 0, 0, 1, 0, 1, 0, 0]
SOIL = ["clay", "loam", "sand"] * 4
TWINS = ["clay", "loam", "CLAY ", *SOIL[3:]]
BY_SOIL = {
    "variables": [{"name": "mu", "shape": ["soil"]}],
    "model": "mu ~ normal(0, 3); y ~ normal(mu[soil], 1)",
}


def fit(target, table=None, **more):
    target = {"formula": target} if isinstance(target, str) else target
    short = {"proposal": {"kind": "gaussian", "scale": 0.1}, "draws": 40, "burn_in": 20, "seed": 1}
    return sample({"target": target | more, **short}, table=table, cores=1)


def without(row):
    return [None if at == row else value for at, value in enumerate(X.tolist())]


@pytest.mark.parametrize("target", ["y ~ soil", BY_SOIL])
@pytest.mark.parametrize("as_frame", [False, True])
def test_levels_that_differ_only_in_case_are_refused_unless_they_are_listed(target, as_frame):
    data = {"y": Y, "soil": TWINS, "x": without(0)}
    given = {"table": pd.DataFrame(data), "dataset": "any"} if as_frame else {"data": data}
    with pytest.raises(
        SpecError, match=r"Row 3, column 'soil' holds 'CLAY ', and there is also a level 'clay'"
    ):
        fit(target, **given)
    result = fit(target, levels={"soil": ["clay", "CLAY ", "loam", "sand"]}, drop_missing=["x"], **given)
    assert sum("CLAY" in column for column in result.columns) == 1
    assert len(result.derive(predict={"soil": ["clay", "CLAY "]}).predictions()["rows"]) == 2


@pytest.mark.parametrize("target", ["y ~ (1 | soil)", BY_SOIL])
def test_a_misspelt_group_is_no_new_group(target):
    result = fit(target, data={"y": Y, "soil": SOIL})
    with pytest.raises(SpecError, match="holds 'Clay', and there is also a level 'clay'"):
        result.derive(predict={"soil": ["peat", "Clay"]})
    assert "'peat'" in result.derive(predict={"soil": "peat"}).notes[0]


def test_levels_that_differ_only_in_signs_have_coefficients_that_say_which():
    result = fit("y ~ blood", data={"y": Y, "blood": ["A+", "A-", "B+", "B-"] * 3})
    assert result.columns[1:4] == ["beta_blood_A_minus", "beta_blood_B_plus", "beta_blood_B_minus"]


def test_loo_gives_the_row_of_the_table_and_compares_only_the_same_rows():
    data = {"hit": HITS, "a": without(2), "b": without(3), "c": without(2)[:3] + Y[3:].tolist()}
    a, b, c = (fit(f"hit ~ {x}", data=data, family="bernoulli", drop_missing=True) for x in "abc")
    rows = {f"hit[{at}]": row for at, row in enumerate([1, 2, *range(4, 13)])}
    assert all(each["row"] == rows[each["observation"]] for each in a.loo()["worst"])
    assert a.loo()["fingerprint"] == b.loo()["fingerprint"]
    with pytest.raises(SpecError, match="leave out different rows"):
        compare([a, b])
    tidied = fit("hit ~ a", data=pd.DataFrame(data).dropna(subset="a"), family="bernoulli")
    assert compare([a, c, tidied])["observations"] == 11


def test_a_comparison_minds_censoring_and_the_kind_of_outcome():
    data = {"y": Y, "hit": HITS}
    with pytest.raises(SpecError, match="censored differently"):
        compare([fit("y | cens(hit) ~ 1", data=data), fit("y ~ 1", data=data)])
    found = compare([fit("hit ~ 1", data=data, family=family) for family in ("gaussian", "bernoulli")])
    assert "mass_and_density" in [each["code"] for each in found["findings"]]


def test_a_date_predicts_the_same_however_it_is_given():
    result = fit("y ~ day + x", data={"y": Y, "x": X, "day": pd.date_range("2024-01-01", periods=12)})
    ways = ("2024-02-01", datetime.date(2024, 2, 1), {"values": ["2024-02-01"], "type": "date"})
    tables = [result.derive(predict={"day": day, "x": [0, 1]}).predictions() for day in ways]
    assert {(x["columns"][0], *x["rows"][1][:3]) for x in tables} == {("day", *tables[0]["rows"][1][:3])}


def test_a_scale_that_equals_the_count_of_rows_does_not_grow_with_them():
    model = "mu ~ normal(0, spread); last = N - 1; for i in range(last + 1) { y[i] ~ normal(mu[soil[i]], 1) }"
    result = fit(BY_SOIL, model=model, data={"y": Y, "soil": SOIL, "spread": 12, "N": 12})
    new = result.derive(predict={"soil": [f"new {number}" for number in range(12)]})
    assert new.samples[..., :12].std() == pytest.approx(12, rel=0.06)


@pytest.mark.parametrize("kind", ["str", "category"])
def test_blank_text_in_a_frame_is_a_gap(kind):
    frame = pd.DataFrame({"y": Y, "soil": pd.Series(["", *SOIL[1:]], dtype=kind)})
    with pytest.raises(SpecError, match="Row 1, column 'soil' has no value"):
        fit("y ~ soil", frame)
    assert fit("y ~ soil", frame, drop_missing=True).columns[1:3] == ["beta_soil_loam", "beta_soil_sand"]


def test_two_columns_of_a_frame_under_one_header_are_refused():
    with pytest.raises(SpecError, match="Several columns have the header 'x'"):
        fit("y ~ x", pd.DataFrame(np.array([Y, X, HITS]).T, columns=["y", "x", "x"]))
