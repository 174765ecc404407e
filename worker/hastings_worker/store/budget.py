"""How many bytes of jobs and datasets the store accepts."""

from functools import cached_property

from hastings_worker.store.connection import Connection, translated_errors

# The rest of Redis's memory is for slices on their way in, replies on their way out and allocator waste.
SHARE_OF_REDIS_MEMORY = 0.7
# Rewriting its log can double what Redis holds, for a while.
SHARE_OF_MACHINE_MEMORY = 0.5


class StorageBudget:
    def __init__(self, connection: Connection, configured: int | None) -> None:
        self._connection = connection
        self._configured = configured

    @cached_property
    def bytes(self) -> int:
        """The configured size, unless Redis's own limit can't hold it."""
        with translated_errors():
            memory = self._connection.redis.info("memory")
        if self._configured and not memory["maxmemory"]:
            return int(self._configured)
        limit = memory["maxmemory"] or SHARE_OF_MACHINE_MEMORY * memory["total_system_memory"]
        most = int(SHARE_OF_REDIS_MEMORY * limit)
        return min(most, int(self._configured or most))
