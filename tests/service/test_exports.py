"""Every format gives back the floats that went in, under the right names, without holding them all."""

import csv
import io
import tracemalloc
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xarray
from pyarrow.parquet import ParquetFile

from hastings_service.exports import FORMATS, Draws, format_of

COLUMNS = [
    "mu",
    "eta[0]",
    "eta[1]",
    "w[0,0]",
    "w[0,1]",
    "w[0,2]",
    "w[1,0]",
    "w[1,1]",
    "w[1,2]",
    "log_density",
]


def written(name, draws):
    return io.BytesIO(b"".join(FORMATS[name].write(draws)))


def read_rows(name, draws):
    file = written(name, draws)
    return pd.read_csv(file) if name == "csv" else pd.read_parquet(file)


def read_group(draws, group="posterior"):
    return xarray.load_dataset(written("netcdf", draws), group=group, engine="h5netcdf")


def assert_same_bits(actual, expected):
    assert actual.shape == expected.shape
    np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
    assert actual[~np.isnan(actual)].tobytes() == expected[~np.isnan(expected)].tobytes()


@pytest.fixture
def samples():
    values = np.random.default_rng(0).integers(0, 2**64, (3, 700, len(COLUMNS)), np.uint64).view(np.float64)
    values[0, :7, 0] = [np.nan, np.inf, -np.inf, -0.0, 5e-324, 3.0, 9.969209968386869e36]
    return values


@pytest.fixture
def draws(samples):
    """A selection that doesn't start at 0, in pieces that are uneven and may span chains."""

    def pieces(positions):
        picked = samples.take(positions, axis=2)
        return [picked[:1, :13], picked[:1, 13:], picked[1:]]

    return Draws(COLUMNS, [4, 1, 7], range(100, 800), pieces)


def test_npy(draws, samples):
    assert_same_bits(np.load(written("npy", draws)), samples)


@pytest.mark.parametrize("name", ["csv", "parquet"])
def test_tables_have_a_row_for_each_draw(name, draws, samples, monkeypatch):
    monkeypatch.setattr("hastings_service.exports.parquet.GROUP_BYTES", 10_000)
    frame = read_rows(name, draws)
    assert list(frame) == ["chain", "draw", *COLUMNS]
    assert frame["chain"].tolist() == [4] * 700 + [1] * 700 + [7] * 700
    assert frame["draw"].tolist() == list(range(100, 800)) * 3
    assert_same_bits(frame[COLUMNS].to_numpy().reshape(samples.shape), samples)


def test_wide_parquet_is_one_group_of_plain_columns(draws, samples, monkeypatch):
    monkeypatch.setattr("hastings_service.exports.parquet.GROUP_BYTES", 40_000)
    monkeypatch.setattr("hastings_service.exports.parquet.MOST_GROUPED_COLUMNS", 1)
    file = ParquetFile(written("parquet", draws))
    assert_same_bits(file.read().to_pandas()[COLUMNS].to_numpy().reshape(samples.shape), samples)
    assert file.num_row_groups == 1
    index = [file.metadata.row_group(0).column(number) for number in (0, 1)]
    assert [(x.encodings, x.statistics.min, x.statistics.max) for x in index] == [
        (("PLAIN",), 1, 7),
        (("PLAIN",), 100, 799),
    ]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_netcdf_opens_in_arviz(draws, samples, tmp_path):
    import arviz

    path = tmp_path / "draws.nc"
    path.write_bytes(written("netcdf", draws).getvalue())
    data = arviz.from_netcdf(path)
    assert list(data.posterior.data_vars) == ["mu", "eta", "w"]
    assert data.posterior["w"].dims == ("chain", "draw", "w_dim_0", "w_dim_1")
    assert data.posterior["chain"].values.tolist() == [4, 1, 7]
    assert data.posterior["draw"].values.tolist() == list(range(100, 800))
    assert_same_bits(data.posterior["mu"].values, samples[:, :, 0])
    assert_same_bits(data.posterior["w"].values, samples[:, :, 3:9].reshape(3, 700, 2, 3))
    assert_same_bits(data.sample_stats["lp"].values, samples[:, :, 9])


def test_netcdf_keeps_the_indices_of_picked_elements():
    samples = np.arange(24.0).reshape(2, 3, 4)
    picked = Draws.in_memory(["eta[5]", "eta[2]", "w[0,1]", "w[1,0]"], samples)
    posterior = read_group(replace(picked, among=[*(f"eta[{at}]" for at in range(7)), *COLUMNS[3:]]))
    np.testing.assert_array_equal(posterior["eta"].sel(eta_dim_0=5), samples[:, :, 0])
    np.testing.assert_array_equal(posterior["eta"].sel(eta_dim_0=2), samples[:, :, 1])
    np.testing.assert_array_equal(posterior["w[1,0]"], samples[:, :, 3])


def test_a_variable_may_be_called_draw():
    samples = np.arange(12.0).reshape(2, 3, 2) + 0.5
    draws = Draws.in_memory(["draw", "chain"], samples)
    for name in ("csv", "parquet"):
        assert read_rows(name, draws)["draw_"].tolist() == samples[:, :, 0].ravel().tolist()
    np.testing.assert_array_equal(read_group(draws)["chain_"], samples[:, :, 1])


def test_names_stay_text_in_a_spreadsheet():
    file = written("csv", Draws.in_memory(["=1+1", " @sum(a)", 'a,"b"'], np.zeros((1, 1, 3))))
    assert next(csv.reader(io.TextIOWrapper(file))) == ["chain", "draw", "'=1+1", "' @sum(a)", 'a,"b"']


def test_no_draws_make_an_empty_file():
    draws = Draws.in_memory(["x", "y[0]"], np.zeros((2, 0, 2)))
    assert np.load(written("npy", draws)).shape == (2, 0, 2)
    assert read_rows("csv", draws).shape == read_rows("parquet", draws).shape == (0, 4)
    assert read_group(draws)["y"].shape == (2, 0, 1)


@pytest.mark.parametrize("name", FORMATS)
def test_the_start_of_a_huge_file_takes_little_memory(name):
    def pieces(positions):
        while True:
            yield np.zeros((1, 1 << 16, len(positions)))

    chunks = FORMATS[name].write(Draws(["x", "y"], range(8), range(10**9), pieces))
    next(chunks)
    tracemalloc.start()
    try:
        for _ in range(4):
            assert len(next(chunks))
        assert tracemalloc.get_traced_memory()[1] + pa.total_allocated_bytes() < 200 << 20
    finally:
        tracemalloc.stop()
        chunks.close()


def test_the_extension_chooses_the_format():
    assert format_of(".NC") == "netcdf"
    with pytest.raises(ValueError, match=r"\.parquet"):
        format_of(".xlsx")
