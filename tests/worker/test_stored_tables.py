"""A stored table comes back whole, and a little of it is a small read."""

import json
from dataclasses import replace

import numpy as np

from hastings_sampler.table import Column
from hastings_worker.store.tables import StoredTable, encode_table


def opened(blob):
    sizes = []

    def read(ranges):
        parts = [blob[each.start : each.stop] for each in ranges]
        sizes.extend(map(len, parts))
        return parts

    return StoredTable(read), sizes


def test_a_few_rows_are_a_small_read_even_of_many_levels():
    count = 50_000
    codes = np.random.default_rng(1).permutation(count).astype(float)
    codes[3] = np.nan
    y = Column("y", "real", codes / 2, file="f.csv", rows=2 * np.arange(count))
    name = replace(y, type="text", values=codes, levels=tuple(f"é{n}" for n in range(count)), ordered=True)
    stored, sizes = opened(encode_table({"y": y, "name": name}))
    page = stored.page(["name", "y"], range(2, 7))
    assert [column.cells() for column in page] == [name.cells()[2:7], y.cells()[2:7]]
    assert stored.row_numbers(range(2, 4)).tolist() == [4, 6]
    assert sum(sizes) < 20_000
    whole = stored.table()["name"]
    assert (whole.cells(), whole.ordered, whole.fault) == (name.cells(), True, name.fault)


def test_format_1():
    described = [["y", 2, "y", "real", [], "A flaw."], ["kind", 2, "Kind", "text", ["a", "b"], None]]
    stored, _ = opened(json.dumps(described).encode() + b"  \n" + np.array([1.5, np.nan, 1, 0]).tobytes())
    assert [column.cells() for column in stored.page(["y", "kind"], range(2))] == [[1.5, None], ["b", "a"]]
    assert (stored.table()["y"].flaw, stored.table()["kind"].cells()) == ("A flaw.", ["b", "a"])
