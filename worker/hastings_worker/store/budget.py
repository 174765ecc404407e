"""The operator's limits on storage, as lua/budget.lua takes them."""

from pydantic_core import to_json

from hastings_worker.settings import Settings
from hastings_worker.store import keys
from hastings_worker.store.archive import Archive

# A bucket has no size, and a slip in a spec shouldn't run up a bill without end.
BUCKET_BYTES = 1 << 40


class StorageBudget:
    def __init__(self, archive: Archive, settings: Settings) -> None:
        self._archive = archive
        self._configured = settings.storage_bytes
        self._quotas = to_json(
            {keys.digest(owner): quota or 0 for owner, quota in settings.quotas().items()}
        ).decode()

    def policy(self) -> dict[str, object]:
        """0 is no limit: `bytes` is then as many as Redis's memory holds at the time."""
        policy: dict[str, object] = {
            "bytes": self._configured or 0,
            "in_memory": self._archive.url is None,
            "quotas": self._quotas,
        }
        if self._configured or self._archive.url is None:
            return policy
        free = self._archive.objects.free_bytes()
        return policy | ({"bytes": BUCKET_BYTES} if free is None else {"disk_free": free})
