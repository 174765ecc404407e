"""The `hastings` command, in this process and against a live server."""

import json
import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

import hastings_sampler
from hastings_service.cli import main

SPEC = {
    "target": {
        "variables": [{"name": "mu"}, {"name": "eta", "shape": [2]}],
        "log_density": "-mu^2 - sum(eta^2)",
    },
    "proposal": {"kind": "gaussian", "scale": 1},
    "chains": 4,
    "draws": 500,
    "thin": 10,
    "seed": 5,
}
TOML = """
chains = 4
draws = 5e2
thin = 10
seed = 5
proposal = { kind = "gaussian", scale = 1 }
[target]
variables = [{ name = "mu" }, { name = "eta", shape = [2] }]
log_density = "-mu^2 - sum(eta^2)"
"""
COMMAND = [sys.executable, "-m", "hastings_service.cli"]


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def hastings(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("HASTINGS_")]:
        monkeypatch.delenv(name)
    return lambda *words: Outcome(main(words), *capsys.readouterr())


@pytest.fixture
def remote(server, hastings, monkeypatch):
    monkeypatch.setenv("HASTINGS_URL", server.url)
    return hastings


@pytest.fixture(params=["hastings", "remote"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def expected():
    return hastings_sampler.sample(SPEC)


def saved(**changes):
    Path("spec.json").write_text(json.dumps({**SPEC, **changes}))
    return "spec.json"


def test_run_prints_the_summary_and_saves_the_draws(either, expected):
    status, out, _ = either("run", saved(), "--out", "draws.NPY")
    assert status == 0
    np.testing.assert_array_equal(np.load("draws.NPY"), expected.samples)
    assert "4 chains of 500 draws, seed 5" in out
    assert "The checks passed." in out
    row = next(line.split() for line in out.splitlines() if line.startswith("eta[1]"))
    assert float(row[1]) == pytest.approx(expected.samples[..., 2].mean(), rel=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("name", "text"), [("a.json", json.dumps(SPEC)), ("a.TOML", TOML)], ids=["json", "toml"]
)
def test_ways_of_saving_a_spec(hastings, expected, name, text, encoding):
    Path(name).write_text(text, encoding, newline="\r\n")
    summary = json.loads(hastings("run", name, "--json", "--show", "eta").out)
    assert summary["columns"] == {name: expected.summary["columns"][name] for name in ("eta[0]", "eta[1]")}


def test_options_come_from_variables(hastings, expected, monkeypatch):
    monkeypatch.setenv("HASTINGS_OUT", "unwanted.npy")
    monkeypatch.setenv("HASTINGS_JSON", "1")
    assert json.loads(hastings("run", saved(), "--out", "draws.parquet").out)["seed"] == 5
    assert not Path("unwanted.npy").exists()
    np.testing.assert_array_equal(pd.read_parquet("draws.parquet")["mu"], expected.samples[..., 0].ravel())


def test_findings_are_printed(hastings):
    status, out, _ = hastings("run", saved(proposal={"kind": "gaussian", "scale": 0.001}))
    assert status == 0
    assert "did NOT pass" in out
    assert "- not_converged: " in out


def test_a_failure_sets_the_status_and_keeps_the_draws(either):
    truncating = {"kind": "distribution", "name": "uniform", "params": {"low": -1, "high": 1}}
    spec = saved(target={"name": "normal"}, proposal=truncating, start=0, draws=None)
    status, _, err = either("run", spec, "--out", "draws.npy")
    assert status == 1
    assert "checks_failed" in err
    assert np.load("draws.npy").size


def test_a_refused_spec(either):
    status, out, err = either("run", saved(chians=2))
    assert (status, out) == (2, "")
    assert "'chains'" in err


def test_showing_an_unknown_column(either):
    status, _, err = either("run", saved(), "--show", "etta")
    assert status == 2
    assert "--show: The job has no column 'etta'" in err


def test_a_table(either):
    Path("t.csv").write_text("Trial\n\nMesure é;n\n1,5;1\n;2\n2,5;3\n", "windows-1252")
    words = ["run", saved(target={"model": "Mesure_e ~ normal(x, 1)"}), "--data", "t.csv", "--out", "x.npy"]
    assert "--encoding" in either(*words).err
    words += ["--encoding", "windows-1252"]
    status, _, err = either(*words)
    assert status == 2
    assert "Row 5, column 'Mesure é'" in err
    assert "--drop-missing" in err
    assert (
        "Left out 1 of 3 rows for a missing value: row 5" in either(*words, "--drop-missing", "Mesure_e").err
    )
    inline = hastings_sampler.sample(
        {**SPEC, "target": {"model": "y ~ normal(x, 1)", "data": {"y": [1.5, 2.5]}}}
    )
    np.testing.assert_array_equal(np.load("x.npy"), inline.samples)


def test_predicting_a_second_table(either):
    rows = [
        (soil, x, 2 * x + shift + x % 2 / 100)
        for soil, shift in (("a", 0), ("b", 10), ("c", 20))
        for x in range(8)
    ]
    pd.DataFrame(rows, columns=["Soil type", "x", "y"]).to_csv("old.csv")
    Path("new.csv").write_text("x,Soil type\n1,c\n3,b\n")
    target = {"name": "linear_regression", "params": {"X": ["Soil type", "x"], "y": "y"}}
    words = [
        "run",
        saved(target=target, proposal={"kind": "auto"}, thin=1),
        "--data",
        "old.csv",
        "--predict",
        "new.csv",
    ]
    columns = json.loads(either(*words, "--show", "prediction", "--json").out)["columns"]
    assert [column["mean"] for column in columns.values()] == pytest.approx([22, 16], abs=0.1)
    Path("new.csv").write_text("x,Soil type\n1,c\n,b\n")
    assert "--predict: Row 3, column 'x' of new.csv has no value" in either(*words).err


def test_a_plot_shows_the_interval(either, expected):
    assert either("run", saved(), "--plot", "plot.svg", "--show", "mu").status == 0
    low, high = np.quantile(expected.samples[..., 0], [0.05, 0.95])
    drawing = Path("plot.svg").read_text()
    assert f"90% interval {low:.4g} to {high:.4g}" in drawing
    assert "trace" in drawing
    assert "eta[0]" not in drawing


def test_describe(hastings):
    Path("t.csv").write_text("Is ill,x\nno,1\nyes,\n")
    lines = [" ".join(line.split()) for line in hastings("describe", "t.csv").out.splitlines()]
    assert "Is_ill Is ill boolean no, yes" in lines
    assert lines[-1].startswith("x x integer Row 3, column 'x' of t.csv has no value")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "none.json"], "Can't read none.json"),
        (["run", "t.csv"], "t.csv is not JSON"),
        (["run", "dated.toml"], "seed is 2020-01-01"),
        (["run", "nan.json"], "target.data.y.1 is nan"),
        (["run", "spec.json", "--out", "draws.xlsx"], ".parquet"),
        (["run", "spec.json", "--out", "none/draws.csv"], "Can't write"),
        (["run", "spec.json", "--plot", "plot.gif"], ".png"),
        (["run", "spec.json", "--data", "t.csv", "--out", "./t.csv"], "overwrite"),
        (["run", "spec.json", "--show", "etta"], "'eta'"),
        (["describe", "t.csv", "--decimal", "dot"], "point, comma"),
        (["serve", "--port", "many"], "--port"),
    ],
)
def test_mistakes(hastings, words, message):
    saved()
    Path("t.csv").write_text("x\n1\n")
    Path("nan.json").write_text('{"target": {"data": {"y": [1, NaN]}}}')
    Path("dated.toml").write_text("seed = 2020-01-01")
    status, _, err = hastings(*words)
    assert status == 2
    assert message in err


def test_a_job_through_its_life(remote, expected):
    label = uuid.uuid4().hex
    remote("run", saved(draws=400, labels={"test": label, "note": "\x1b[2J"}))
    [job] = [job["id"] for job in json.loads(remote("list", "--label", f"test:{label}", "--json").out)]
    for shown in (remote("list", "--label", f"test:{label}").out, remote("inspect", job).out):
        assert job in shown
        assert "succeeded" in shown
        assert r"note:\x1b[2J" in shown
    assert "500 draws" in remote("extend", job, "--draws", "100").out
    assert json.loads(remote("inspect", job, "--json").out)["summary"]["draws"] == 500
    assert remote("fetch", job, "--out", "some.npy", "--columns", "eta,mu").status == 0
    np.testing.assert_array_equal(np.load("some.npy"), expected.samples[..., [1, 2, 0]])
    assert remote("cancel", job).out == f"{job} succeeded\n"
    assert remote("delete", job).status == 0
    assert remote("inspect", job).status == 2


def test_a_server_with_keys(hastings, start_server, monkeypatch):
    key = uuid.uuid4().hex
    url = start_server(workers=0, api_keys=key).url
    assert "HASTINGS_API_KEY" in hastings("list", "--url", url).err
    monkeypatch.setenv("HASTINGS_API_KEY", key)
    assert hastings("list", "--url", url, "--json") == (0, "[]\n", "")


def test_an_interrupt_cancels_the_job(remote):
    words = [*COMMAND, "run", saved(draws=10_000, thin=10**8)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True, preexec_fn=_heed_interrupts) as process:
        job = process.stderr.readline().split()[-1]
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    assert json.loads(remote("inspect", job, "--json").out)["status"] == "cancelled"


def _heed_interrupts():
    """A shell makes the programs that it starts in the background ignore them."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize(
    ("words", "unwanted"),
    [
        (["--help"], {"numpy", "pydantic", "httpx"}),
        (
            ["run", "spec.json"],
            {"httpx", "fastapi", "redis", "pyarrow", "pandas", "matplotlib", "scipy.stats"},
        ),
    ],
)
def test_a_command_imports_only_what_it_needs(hastings, words, unwanted):
    saved()
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], *words], capture_output=True, text=True, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "argparse" in imported
    assert unwanted.isdisjoint(imported)


def test_a_stan_program_runs_with_its_data_and_settings(either):
    program = "data { vector[2] y; real top; } parameters { real<upper=top> m; } model { y ~ normal(m, 1); }"
    spec = {"target": {"stan": program, "data": {"y": [1, 2], "top": "Inf"}}, "seed": 3, "draws": 500}
    Path("model.stan").write_text(program.replace("} ", "}\n"), "utf-8-sig", newline="\r\n")
    Path("data.json").write_text('{"y": [1, 2], "top": Infinity, "unused": "text"}', "utf-16")
    Path("settings.toml").write_text("seed = 3\ndraws = 500")
    words = "run model.stan --data data.json --settings settings.toml --out draws.npy"
    assert either(*words.split()).status == 0
    np.testing.assert_array_equal(np.load("draws.npy"), hastings_sampler.sample(spec).samples)
