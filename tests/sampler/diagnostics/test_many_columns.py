"""Checks of many derived columns, and on several cores."""

import numpy as np
import pytest

from hastings_sampler.diagnostics import Evidence, check, check_slice
from hastings_sampler.diagnostics.records import read_from
from hastings_sampler.threads import using_cores

NAMES = [f"x{number}" for number in range(160)]


@pytest.fixture(params=[500, 501])
def draws(request, monkeypatch):
    monkeypatch.setattr(check, "STEP_VALUES", 1 << 15)
    draws = np.random.default_rng(1).normal(size=(8, request.param, len(NAMES) + 1))
    draws[:, 1:] += 0.7 * draws[:, :-1]
    draws[..., 100] = 1 / draws[..., 100]
    draws[0, 0, 101], draws[0, 0, 102], draws[..., 103] = np.inf, np.nan, 2
    return draws


def summary(draws, cores=1):
    evidence = Evidence(NAMES, [False] * len(NAMES), variables=3, chains=8, draws=draws.shape[1])
    with using_cores(lambda: cores):
        return check_slice(evidence, lambda *some: read_from(draws, *some), None, seconds=np.inf)


def test_cores_change_nothing(draws):
    assert summary(draws, 3) == summary(draws)


def test_unranked_columns_lose_only_some_digits_of_the_bulk_ess_and_r_hat(draws, monkeypatch):
    exact = summary(draws)["columns"]
    monkeypatch.setattr(check, "MANY_DERIVED", 0)
    monkeypatch.setattr(check, "MANY_DERIVED_VALUES", 0)
    quick = summary(draws)["columns"]
    assert quick["x150"]["ess_bulk"] != exact["x150"]["ess_bulk"]
    for name in NAMES:
        loose = {} if name in ("x0", "x100", "x101", "x102") else {"ess_bulk": 0.1, "rhat": 0.01}
        for field, value in exact[name].items():
            assert quick[name][field] == (value and pytest.approx(value, rel=loose.get(field, 1e-9)))

    draws[0, :, 150] += 3
    assert "x150" in summary(draws)["findings"][0]["message"]
