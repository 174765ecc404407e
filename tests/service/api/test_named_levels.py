"""A level's name reaches every way of looking at a job, whatever it holds."""

import io

import pandas as pd
import pytest

from hastings_sampler.data import as_table
from hastings_service.client import Client

LEVELS = ["(0,10]", "Leeds, UK", 'a "b"/c', "=1+1", "Zürich [ZH]"]


def test_levels_keep_their_names_and_order(server):
    frame = pd.DataFrame({"city": pd.Categorical(LEVELS[::-1] * 2, LEVELS), "y": [5, 4, 3, 2, 1] * 2})
    frame.loc[0, "y"] = None
    target = {
        "variables": [{"name": "mu", "shape": ["city"]}],
        "model": "y ~ normal(mu[city], 0.01)",
        "drop_missing": True,
    }
    names = [f"mu[{level}]" for level in LEVELS]
    with Client(server.url) as client:
        job = client.run({"target": target | {"dataset": client.upload(frame)["id"]}, "draws": 50, "seed": 1})
        inline = client.run({"target": target | {"data": frame}, "draws": 50, "seed": 1})
        assert job.columns == inline.columns == list(job.summary()["columns"]) == names
        assert (job.samples() == inline.samples()).all()
        assert job.samples(columns=names[1::-1]).mean((0, 1)) == pytest.approx([2, 1], abs=0.01)
        assert job.plot_data("histogram", column=names[1])["column"] == names[1]
        assert list(job.to_pandas().columns[-5:]) == names
        means = job.to_arviz().posterior["mu"].mean(("chain", "draw")).to_series().round()
        assert means.to_dict() == dict(zip(LEVELS, range(1, 6), strict=True))
        assert list(means.index) == LEVELS
    text = server.client.get(f"/v1/jobs/{job.id}/samples?format=csv").text
    assert list(pd.read_csv(io.StringIO(text)).columns[2:]) == names
    assert server.client.get(f"/v1/jobs/{job.id}").json()["settings"]["target"]["dropped_rows"] == [1]


def test_a_data_frame_means_the_same_uploaded_as_given_to_sample(server):
    frame = pd.DataFrame(
        {
            "Dose (mg)": pd.Categorical([3, 1, 2]),
            "size": pd.Categorical([10, 2, 10]),
            "band": pd.cut([15, 5, 1], [0, 2, 10, 20]),
            "region": pd.Categorical(["NA", "EU", None]),
        }
    )
    with Client(server.url) as client:
        found = {column["name"]: tuple(column["levels"]) for column in client.upload(frame)["columns"]}
    assert found == {name: column.levels for name, column in as_table(frame).items()}
    assert (found["size"], found["region"]) == (("2", "10"), ("EU", "NA"))
