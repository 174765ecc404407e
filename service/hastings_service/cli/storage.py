"""What `hastings usage` and `hastings expire` do with a server."""

from hastings_service import schemas
from hastings_service.cli.output import show_table
from hastings_service.client import Client
from hastings_service.client.job import Expiry


def as_size(size: int) -> str:
    from pydantic import ByteSize

    return ByteSize(size).human_readable(separator=" ")


def show_usage(usage: schemas.Usage) -> None:
    facts = {
        "owner": usage["owner"],
        "stored": as_size(usage["storage"]["own_bytes"]),
        "available": as_size(usage["storage"]["available_bytes"]),
        "quota": as_size(usage["storage"]["quota_bytes"]),
        "jobs": f"{sum(usage['jobs'].values()):,}",
        "datasets": f"{usage['datasets']:,}",
    }
    show_table(facts.items())


def expire(client: Client, name: str, after: Expiry) -> str:
    """Set the expiry of the job or the dataset of this id, and say what it is."""
    when = _set_expiry(client, name, after)
    return (
        f"expires at {when}"
        if when
        else "is kept"
        if after == "never"
        else f"expires {after} s after it ends"
    )


def _set_expiry(client: Client, name: str, after: Expiry) -> str | None:
    if any(dataset["id"] == name for dataset in client.datasets()):
        return client.expire_dataset(name, after)["expires_at"]
    return client.job(name).expire(after).state["expires_at"]
