"""Uploaded tables. `tables.py` has the layout of their blobs."""

from collections.abc import Mapping
from functools import partial
from typing import Any
from weakref import WeakValueDictionary

from pydantic_core import from_json, to_json

from hastings_sampler.table import Table
from hastings_worker.settings import Settings
from hastings_worker.store import encoding, keys
from hastings_worker.store.blobs import NewBlob
from hastings_worker.store.budget import StorageBudget
from hastings_worker.store.connection import Connection
from hastings_worker.store.reading import BlobReader
from hastings_worker.store.records import Dataset, Expiry, new_id
from hastings_worker.store.tables import StoredTable, encode_table

_open: WeakValueDictionary[tuple[BlobReader, str], Table] = WeakValueDictionary()


def load_table(blobs: BlobReader, reference: str) -> Table:
    """All who use a table at one time share the columns that any of them has read."""
    if (table := _open.get((blobs, reference))) is None:
        table = _open[blobs, reference] = StoredTable(partial(blobs.ranges, reference)).table()
    return table


def _decode_dataset(reply: list[bytes]) -> Dataset:
    dataset_id, description, size, created_at, expires_at, _ = reply
    times = encoding.decode_time(created_at), encoding.decode_time(expires_at) if expires_at else None
    return Dataset(dataset_id.decode(), from_json(description), int(size), *times)


class Datasets:
    def __init__(
        self, connection: Connection, blobs: BlobReader, budget: StorageBudget, settings: Settings
    ) -> None:
        self._call = connection.call
        self._commit = connection.commit
        self._blobs = blobs
        self._archive = blobs.archive
        self._budget = budget
        self._expire_after = settings.expire_after

    def add(
        self, owner: str, table: Table, description: Mapping[str, Any], expiry: Expiry | None = None
    ) -> Dataset:
        size, policy = sum(column.values.nbytes for column in table.values()), self._budget.policy()
        self._call("write", "require_dataset_room", owner=keys.digest(owner), bytes=size, policy=policy)
        dataset_id, blob = new_id(), NewBlob(memoryview(encode_table(table)))
        with self._archive.placing(dataset_id, [blob]) as (staying, packs):
            reply = self._commit(
                "add_dataset",
                texts=[to_json(description)],
                blobs=staying,
                packs=packs,
                owner=keys.digest(owner),
                id=dataset_id,
                table=blob.reference,
                expire_after=encoding.encode_expiry(expiry, self._expire_after),
                policy=policy,
            )
        return _decode_dataset(reply)

    def get(self, owner: str, dataset_id: str) -> Dataset:
        return _decode_dataset(self._call("read", "get_dataset", owner=keys.digest(owner), id=dataset_id))

    def stored(self, owner: str, dataset_id: str) -> StoredTable:
        *_, reference = self._call("read", "get_dataset", owner=keys.digest(owner), id=dataset_id)
        return StoredTable(partial(self._blobs.ranges, reference.decode()))

    def table(self, owner: str, dataset_id: str) -> Table:
        *_, reference = self._call("read", "get_dataset", owner=keys.digest(owner), id=dataset_id)
        return load_table(self._blobs, reference.decode())

    def delete(self, owner: str, dataset_id: str) -> None:
        self._commit("delete_dataset", access="release", owner=keys.digest(owner), id=dataset_id)
        self._archive.after_deletion()

    def expire(self, owner: str, dataset_id: str, expiry: Expiry) -> None:
        """Count from now. It stays for as long as any job uses it."""
        seconds = encoding.encode_expiry(expiry, None)
        self._commit(
            "set_expiry",
            access="release",
            owner=keys.digest(owner),
            kind="dataset",
            id=dataset_id,
            seconds=seconds,
        )

    def list(self, owner: str) -> list[Dataset]:
        """Newest first."""
        return [
            _decode_dataset(reply) for reply in self._call("read", "list_datasets", owner=keys.digest(owner))
        ]
