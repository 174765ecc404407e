"""The client against a live server, with faults put in between the two."""

import subprocess
import sys
import uuid

import httpx
import numpy as np
import pandas as pd
import pytest

import hastings_sampler
from hastings_service.client import ApiError, Client, ClientError, JobFailedError, UnreachableError

SPEC = {
    "target": {
        "variables": [{"name": "mu"}, {"name": "eta", "shape": [2]}],
        "log_density": "-mu^2 - sum(eta^2)",
    },
    "proposal": {"kind": "gaussian", "scale": 1},
    "chains": 3,
    "draws": 200,
    "seed": 5,
}
ENDLESS = {**SPEC, "draws": 10_000, "thin": 10**8}


class Lossy(httpx.HTTPTransport):
    """Carries requests to the server, but meets the next ones with the faults in its list."""

    def __init__(self):
        super().__init__()
        self.faults = []

    def handle_request(self, request):
        fault = self.faults.pop(0) if self.faults else None
        if fault == "not sent":
            raise httpx.ConnectError("refused")
        if isinstance(fault, httpx.Response):
            return fault
        response = super().handle_request(request)
        if fault == "cut short":
            return httpx.Response(response.status_code, content=_cut_short(response.read()))
        return response


def _cut_short(body):
    yield body[: len(body) // 2]
    raise httpx.ReadError("reset")


@pytest.fixture
def pauses(monkeypatch):
    taken = []
    monkeypatch.setattr("hastings_service.client.connection.sleep", taken.append)
    return taken


@pytest.fixture
def line(pauses):
    return Lossy()


@pytest.fixture
def client(server, line):
    with Client(server.url, transport=line, retries=3) as client:
        yield client


@pytest.fixture
def labels():
    return {"test": uuid.uuid4().hex}


@pytest.fixture(scope="module")
def expected():
    return hastings_sampler.sample(SPEC)


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz")
def test_results_in_every_form(client, expected, tmp_path):
    job = client.run(SPEC)
    assert (job.status, job.columns, job.spec()) == ("succeeded", expected.columns, SPEC)
    assert job.summary()["columns"]["mu"]["mean"] == pytest.approx(expected.samples[..., 0].mean())
    np.testing.assert_array_equal(job.samples(), expected.samples)
    part = job.samples(columns=["eta"], chains=np.array([2, 0]), offset=10, limit=5)
    np.testing.assert_array_equal(part, expected.samples[[2, 0], 10:15, 1:])
    assert part.flags.writeable
    np.testing.assert_array_equal(job.to_pandas()["mu"], expected.samples[..., 0].ravel())
    data = job.to_arviz(columns=["eta", "log_density"])
    np.testing.assert_array_equal(data.posterior["eta"], expected.samples[..., 1:])
    np.testing.assert_array_equal(data.sample_stats["lp"], expected.log_density)
    job.download(tmp_path / "draws.csv", columns=["mu"])
    np.testing.assert_array_equal(pd.read_csv(tmp_path / "draws.csv")["mu"], expected.samples[..., 0].ravel())
    with pytest.raises(ApiError, match="no column"):
        job.samples(columns=[])


def test_streaming_gives_each_draw_once(client, expected, monkeypatch):
    monkeypatch.setattr("hastings_service.client.job.STREAMED_VALUES", 9 * 64)
    job = client.submit(SPEC)
    blocks = list(job.stream())
    assert len(blocks) >= 4
    np.testing.assert_array_equal(np.concatenate(blocks, axis=1), expected.samples)
    some = np.concatenate(list(job.stream(offset=20, limit=100)), axis=1)
    np.testing.assert_array_equal(some, expected.samples[:, 20:120])


def test_extending_once_though_the_reply_is_lost(client, line, expected):
    job = client.run({**SPEC, "draws": 150})
    line.faults = ["cut short"]
    np.testing.assert_array_equal(job.extend(50).wait().samples(), expected.samples)


def test_timeout_cancel_and_delete(client, line, capsys):
    job = client.submit(ENDLESS)
    try:
        with pytest.raises(TimeoutError):
            job.wait(timeout=1)
    finally:
        job.cancel()
    assert "0%|" in capsys.readouterr().err
    with pytest.raises(JobFailedError, match="cancelled"):
        job.wait()
    line.faults = ["cut short"]
    job.delete()
    with pytest.raises(ApiError) as caught:
        job.refresh()
    assert caught.value.status == 404


def test_a_failed_job_raises_and_keeps_its_draws(client):
    truncating = {"kind": "distribution", "name": "uniform", "params": {"low": -1, "high": 1}}
    spec = {"target": {"name": "normal"}, "proposal": truncating, "start": 0, "chains": 3, "seed": 5}
    with pytest.raises(JobFailedError) as caught:
        client.run(spec, progress=False)
    assert caught.value.code == "checks_failed"
    job = caught.value.job
    assert job.samples().shape == (3, job.state["draws_available"], 1)
    with pytest.raises(JobFailedError):
        list(job.stream())
    job.delete()


def test_a_bad_spec_names_its_field_and_is_not_retried(client, pauses):
    with pytest.raises(ApiError, match=r"chians.*'chains'") as caught:
        client.submit({**SPEC, "chians": 2})
    assert (caught.value.status, caught.value.errors[0]["loc"], pauses) == (422, ["chians"], [])


def test_retries_submit_one_job(client, line, labels, pauses):
    line.faults = ["cut short", httpx.Response(503, headers={"Retry-After": "7"}), "not sent"]
    job = client.submit({**SPEC, "labels": labels})
    assert [found.id for found in client.jobs(labels=labels)] == [job.id]
    assert (len(pauses), pauses[1]) == (3, 7)
    assert client.submit(SPEC, key=job.id).id == client.submit(SPEC, key=job.id).id


def test_a_download_starts_over_or_leaves_the_old_file(client, line, expected, tmp_path):
    job, path = client.run(SPEC), tmp_path / "draws.npy"
    line.faults = ["cut short"]
    job.download(path)
    line.faults = ["cut short"] * 4
    with pytest.raises(UnreachableError):
        job.download(path, limit=1)
    np.testing.assert_array_equal(np.load(path), expected.samples)
    assert list(tmp_path.iterdir()) == [path]


def test_an_upload_is_repeated_only_if_it_was_not_sent(client, line):
    name = uuid.uuid4().hex
    line.faults = ["not sent", "cut short"]
    with pytest.raises(UnreachableError):
        client.upload(b"x\n1\n", name=name)
    assert [dataset["name"] for dataset in client.datasets()].count(name) == 1


def test_datasets_and_arrays_in_specs(client):
    frame = pd.DataFrame({"y": [1.5, np.nan, 2.5], "Group name": ["a", "b", "b"]})
    dataset = client.upload(frame, drop_missing=["y"])
    assert (dataset["rows"], dataset["dropped_rows"]) == (2, [2])
    assert client.dataset(dataset["id"]) == dataset
    target = {"model": "y ~ normal(x, 1)"}
    spec = {**SPEC, "chains": np.int64(2)}
    uploaded = client.run({**spec, "target": {**target, "dataset": dataset["id"]}})
    inline = client.run({**spec, "target": {**target, "data": {"y": frame["y"].dropna()}}})
    np.testing.assert_array_equal(uploaded.samples(), inline.samples())
    uploaded.delete()
    client.delete_dataset(dataset["id"])
    assert dataset["id"] not in [kept["id"] for kept in client.datasets()]


def test_a_batch(client, line, labels):
    line.faults = ["cut short"]
    spec = {**SPEC, "draws": 10, "burn_in": 0, "labels": labels}
    batch = client.submit_batch(spec, ({"labels": {"n": str(n)}} for n in range(52))).wait()
    assert [job["labels"]["n"] for job in batch.results()] == list(map(str, range(52)))
    assert batch.counts()["succeeded"] == len(list(client.jobs(labels=labels))) == 52
    batch.delete()
    assert client.submit_batch(ENDLESS, [{}]).cancel().wait().counts()["cancelled"] == 1


def test_an_id_is_one_path_segment():
    sent = []
    with Client(
        "http://hastings.invalid/prefix",
        "secret",
        transport=httpx.MockTransport(lambda request: sent.append(request) or httpx.Response(204)),
    ) as client:
        client.delete_dataset("../jobs?status=failed")
        with pytest.raises(ClientError, match="not an id"):
            client.delete_dataset("..")
    [request] = sent
    assert request.url.raw_path == b"/prefix/v1/datasets/..%2Fjobs%3Fstatus%3Dfailed"
    assert request.headers["Authorization"] == "Bearer secret"


def test_bad_settings():
    with pytest.raises(ClientError, match="http://"):
        Client("localhost:8000")
    with pytest.raises(ClientError, match="API key") as caught:
        Client(api_key="sec\nret")
    assert "sec" not in str(caught.value)


def test_importing_is_light():
    code = "import sys, hastings_service.client; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {"llvmlite", "fastapi", "starlette", "redis", "rq", "pydantic", "pyarrow", "pandas", "scipy"}
    assert heavy.isdisjoint(modules.split())


def test_stan_data_may_hold_infinities(client):
    program = "data { vector[2] top; } parameters { real<lower=0, upper=min(top)> x; }"
    job = client.run({"target": {"stan": program, "data": {"top": np.array([np.inf, 3])}}, "seed": 1})
    assert job.samples().mean() == pytest.approx(1.5, abs=0.1)
