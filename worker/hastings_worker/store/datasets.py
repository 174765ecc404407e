"""Uploaded tables.

A table's blob is one line of JSON that describes the columns, then each column's values in turn, as
little-endian float64.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np
from pydantic_core import from_json, to_json

from hastings_sampler.table import Column, Table
from hastings_worker.store import encoding, keys
from hastings_worker.store.blobs import NewBlob, spans
from hastings_worker.store.budget import StorageBudget
from hastings_worker.store.connection import Connection
from hastings_worker.store.records import Dataset, new_id


def _encode_table(table: Table) -> bytes:
    described = [
        [name, len(column.values), column.header, column.type, column.levels, column.flaw]
        for name, column in table.items()
    ]
    header = to_json(described)
    # Padded so that the values are aligned when they are read in place.
    padding = b" " * (7 - len(header) % 8)
    values = (np.ascontiguousarray(column.values, "<f8").data for column in table.values())
    return b"".join([header, padding, b"\n", *values])


def load_table(connection: Connection, reference: str) -> Table:
    data = b"".join(connection.fetch(list(spans(reference))))
    offset = data.index(b"\n") + 1
    table = {}
    for name, rows, header, kind, levels, flaw in from_json(data[:offset]):
        table[name] = Column(header, kind, np.frombuffer(data, "<f8", rows, offset), tuple(levels), flaw)
        offset += 8 * rows
    return table


def read_ranges(connection: Connection, reference: str, ranges: Sequence[range]) -> list[bytes]:
    """Ranges of a blob's bytes, each clipped at its end."""
    size = int(reference.partition(":")[2])
    wanted = [list(spans(reference, each.start, min(each.stop, size))) for each in ranges]
    parts = iter(connection.fetch(list(chain.from_iterable(wanted))))
    return [b"".join(islice(parts, len(each))) for each in wanted]


def _decode_dataset(reply: list[bytes]) -> Dataset:
    dataset_id, description, size, created_at, _ = reply
    return Dataset(dataset_id.decode(), from_json(description), int(size), encoding.decode_time(created_at))


class Datasets:
    def __init__(self, connection: Connection, budget: StorageBudget) -> None:
        self._connection = connection
        self._call = connection.call
        self._budget = budget

    def add(self, owner: str, table: Table, description: Mapping[str, Any]) -> Dataset:
        size = sum(column.values.nbytes for column in table.values())
        self._call("write", "require_dataset_room", bytes=size, budget=self._budget.bytes)
        blob = NewBlob(memoryview(_encode_table(table)))
        reply = self._connection.commit(
            "add_dataset",
            texts=[to_json(description)],
            blobs=[blob],
            owner=keys.digest(owner),
            id=new_id(),
            table=blob.reference,
            budget=self._budget.bytes,
        )
        return _decode_dataset(reply)

    def get(self, owner: str, dataset_id: str) -> Dataset:
        return _decode_dataset(self._call("read", "get_dataset", owner=keys.digest(owner), id=dataset_id))

    def reader(self, owner: str, dataset_id: str) -> Callable[[Sequence[range]], list[bytes]]:
        *_, reference = self._call("read", "get_dataset", owner=keys.digest(owner), id=dataset_id)
        return partial(read_ranges, self._connection, reference.decode())

    def table(self, owner: str, dataset_id: str) -> Table:
        *_, reference = self._call("read", "get_dataset", owner=keys.digest(owner), id=dataset_id)
        return load_table(self._connection, reference.decode())

    def delete(self, owner: str, dataset_id: str) -> None:
        self._call("release", "delete_dataset", owner=keys.digest(owner), id=dataset_id)

    def list(self, owner: str) -> list[Dataset]:
        """Newest first."""
        return [
            _decode_dataset(reply) for reply in self._call("read", "list_datasets", owner=keys.digest(owner))
        ]
