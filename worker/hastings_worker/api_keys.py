"""An entry of HASTINGS_API_KEYS: a key, then perhaps `owner=NAME` and `quota=SIZE`, with spaces between."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from pydantic import ByteSize, TypeAdapter, ValidationError

# Who owns everything on a service that has no keys.
LOCAL_OWNER = "local"
_OPTION = re.compile(r"owner=\S+|quota=.+")


def fingerprint(key: str) -> str:
    """Stands for a key, which is itself never stored."""
    return hashlib.sha256(key.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class ApiKey:
    secret: str = field(repr=False)
    # Whose jobs and datasets it sees. By default the key's fingerprint.
    owner: str
    quota: int | None

    @classmethod
    def parse(cls, entry: str) -> Self:
        """Raises ValueError, which never quotes the entry."""
        secret, *words = re.split(r"\s+(?=\w+=)", entry)
        options = {name: value for name, _, value in (word.partition("=") for word in words)}
        if len(options) < len(words) or not all(map(_OPTION.fullmatch, words)):
            raise ValueError("only owner=NAME and quota=SIZE may follow a key, once each")
        quota = _size(options["quota"]) if "quota" in options else None
        return cls(secret, options.get("owner", fingerprint(secret)), quota)


def _size(text: str) -> int:
    with suppress(ValidationError):
        if size := TypeAdapter(ByteSize).validate_python(text):
            return int(size)
    raise ValueError("a key's quota is a size above 0, as in quota=10GiB")
