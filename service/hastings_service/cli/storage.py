"""What `hastings usage` and `hastings expire` do with a server."""

from hastings_service import schemas
from hastings_service.cli.errors import CommandError
from hastings_service.cli.output import show_table
from hastings_service.client import ApiError, Client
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
    for attempt in (
        lambda: client.job(name).expire(after).state["expires_at"],
        lambda: client.expire_dataset(name, after)["expires_at"],
    ):
        try:
            if when := attempt():
                return f"expires at {when}"
            return "is kept" if after == "never" else f"expires {after} s after it ends"
        except ApiError as error:
            if error.status != 404:
                raise
    raise CommandError("There is no such job or dataset.")
