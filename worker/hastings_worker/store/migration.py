"""Bringing a store of an earlier format up to date."""

from hastings_worker.store.connection import Connection

KEYS_PER_STEP = 500


def migrate(connection: Connection) -> None:
    """A cursor doesn't outlast a restart of Redis, so a migration that was cut short begins again."""
    if not connection.call("read", "needs_migration"):
        return
    connection.call("release", "begin_migration")
    cursor = None
    while cursor != "0":
        cursor = connection.call("release", "migrate", cursor=cursor or "0", count=KEYS_PER_STEP).decode()
