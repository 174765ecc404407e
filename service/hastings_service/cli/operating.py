"""`hastings backup` and `hastings keys`, which an operator runs with the service's own settings."""

import secrets
from argparse import Namespace

from hastings_sampler.errors import suggest
from hastings_service.cli.errors import FAILED, CommandError
from hastings_service.cli.output import say, show, show_table
from hastings_service.cli.service import read_settings
from hastings_service.cli.storage import as_size
from hastings_worker.errors import StartupError, StoreError
from hastings_worker.settings import Settings
from hastings_worker.supervision.backup import back_up


def backup(options: Namespace) -> None:
    try:
        back_up(read_settings(options), options.folder)
    except (StartupError, StoreError) as error:
        raise CommandError(f"No backup was made. {error}", FAILED) from error
    say(f"Saved the backup. To restore it: hastings serve --data-dir {options.folder}")


def keys(options: Namespace) -> None:
    settings = read_settings(options)
    if not settings.keys:
        raise CommandError("HASTINGS_API_KEYS is not set. Give it the value that the service has.")
    if options.replace:
        show(_replaced(settings, options.replace))
        return
    quotas = settings.quotas()
    rows = [
        (
            key.owner,
            key.secret[: min(4, len(key.secret) // 4)] + "...",
            as_size(quota) if (quota := quotas[key.owner]) else "none",
        )
        for key in settings.keys
    ]
    show_table([("owner", "key", "quota"), *rows])


def _replaced(settings: Settings, owner: str) -> str:
    """HASTINGS_API_KEYS, with one fresh key in place of all of this owner's."""
    own = [key for key in settings.keys if key.owner == owner]
    if not own:
        raise CommandError(f"No key has the owner {owner!r}.{suggest(owner, settings.quotas())}")
    entries = zip(settings.api_keys, settings.keys, strict=True)
    others = [entry.get_secret_value() for entry, key in entries if key.owner != owner]
    quota = max(key.quota or 0 for key in own)
    return ",".join([*others, f"{secrets.token_hex(24)} owner={owner}" + f" quota={quota}" * bool(quota)])
