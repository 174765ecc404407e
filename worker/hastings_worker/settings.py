"""Every option and limit of the service, each also read from a HASTINGS_* variable."""

import ipaddress
import re
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from platformdirs import user_data_path
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ByteSize,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    SecretStr,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from hastings_sampler.limits import Limits
from hastings_sampler.threads import machine_cores
from hastings_worker.api_keys import LOCAL_OWNER, ApiKey
from hastings_worker.errors import StartupError

PREFIX = "HASTINGS_"
_PORT = 8000
_USUAL_PORTS = {"http": 80, "https": 443}
MAX_EXPIRY_SECONDS = 10**10
# In the data folder.
SOCKET, ARCHIVE = "redis.sock", "archive"


def _split_commas(value: object) -> object:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return value


def _unless_link(port: object) -> object:
    """Kubernetes sets HASTINGS_PORT to tcp://HOST:PORT if there is a Service of that name."""
    return _PORT if str(port).startswith("tcp://") else port


def _check_archive_url(url: str) -> str:
    parts = urlsplit(url)
    is_folder = parts.scheme == "file" and not parts.netloc and parts.path.startswith("/")
    is_bucket = parts.scheme == "s3" and re.fullmatch(r"[\w.-]+", parts.netloc)
    if not (is_folder or is_bucket) or parts.query or parts.fragment:
        raise ValueError(
            "write it as file:///FOLDER, or as s3://BUCKET/PREFIX with the rest in AWS_* variables"
        )
    return url


def origin_of(url: str) -> str:
    """The scheme, host and port, as a browser writes them. Raises ValueError."""
    parts = urlsplit(url)
    if parts.scheme not in _USUAL_PORTS or not parts.hostname:
        raise ValueError("it begins with http:// or https://, and a host")
    if not re.fullmatch(r"[a-z0-9._:\[\]-]+", parts.netloc, re.ASCII | re.IGNORECASE):
        raise ValueError("its host is a name in ASCII or an address, with no wildcard, user or password")
    host = f"[{parts.hostname}]" if ":" in parts.hostname else parts.hostname
    return f"{parts.scheme}://{host}" + f":{parts.port}" * (
        parts.port not in (None, _USUAL_PORTS[parts.scheme])
    )


def _check_origins(urls: tuple[str, ...]) -> tuple[str, ...]:
    origins = tuple(map(origin_of, urls))
    if any(url.rstrip("/").partition("//")[2] != urlsplit(url).netloc for url in urls):
        raise ValueError("an origin has no path, as in https://example.org or http://10.0.0.5:9000")
    return origins


def _check_root_path(path: str) -> str:
    if not re.fullmatch(r"(/[\w.~-]+)*/?", path, re.ASCII):
        raise ValueError("write it as /hastings or /tools/hastings, with no host")
    return path.rstrip("/")


def _check_keys(entries: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    keys = {ApiKey.parse(entry.get_secret_value()) for entry in entries}
    if len({key.secret for key in keys}) < len(keys):
        raise ValueError("a key is listed twice, with different owners or quotas")
    return entries


Words = Annotated[tuple[str, ...], NoDecode, BeforeValidator(_split_commas)]
Secrets = Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_split_commas)]
# A count of bytes, or a size such as "2GiB".
Size = Annotated[ByteSize, Field(gt=0)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX, env_ignore_empty=True, frozen=True, hide_input_in_errors=True
    )

    host: str = "127.0.0.1"
    port: Annotated[int, BeforeValidator(_unless_link)] = Field(default=_PORT, ge=1, le=65535)
    workers: NonNegativeInt = Field(default_factory=machine_cores)
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_format: Literal["auto", "json", "text"] = "auto"

    api_keys: Annotated[Secrets, AfterValidator(_check_keys)] = ()
    cors_origins: Words = ()
    allowed_hosts: Words = ()
    root_path: Annotated[str, AfterValidator(_check_root_path)] = ""
    webhook_origins: Annotated[Words, AfterValidator(_check_origins)] = ()

    redis_url: SecretStr | None = None
    data_dir: Path = Field(default_factory=lambda: user_data_path("hastings"))
    fsync: Literal["changes", "second", "always"] = "changes"
    redis_bytes: Size | None = None
    archive_url: Annotated[str, AfterValidator(_check_archive_url)] | None = None
    storage_bytes: Size | None = None
    quota_bytes: Size | None = None
    expire_after: Annotated[float, Field(gt=0, le=MAX_EXPIRY_SECONDS)] | None = None

    slice_seconds: PositiveFloat = 0.1
    slice_bytes: Size = ByteSize(16 << 20)
    worker_cache_bytes: Size = ByteSize(1 << 30)
    lease_seconds: float = Field(default=8, ge=1)

    max_body_bytes: Size = ByteSize(32 << 20)
    max_dataset_bytes: Size = ByteSize(256 << 20)
    max_batch_jobs: PositiveInt = 10_000
    max_batch_bytes: Size = ByteSize(256 << 20)
    max_queued_jobs: PositiveInt = 20_000
    max_check_seconds: PositiveInt = 30
    max_check_bytes: Size = ByteSize(240 << 20)
    requests_per_second: NonNegativeInt = 2000

    max_chains: PositiveInt = Limits.max_chains
    max_dimensions: PositiveInt = Limits.max_dimensions
    max_columns: PositiveInt = Limits.max_columns
    max_draws: PositiveInt = Limits.max_draws
    max_steps: PositiveInt = Limits.max_steps
    max_text: PositiveInt = Limits.max_text
    max_nesting: PositiveInt = Limits.max_nesting
    max_elements: PositiveInt = Limits.max_elements
    max_work: PositiveInt = Limits.max_work
    max_kernel_bytes: Size = ByteSize(Limits.max_kernel_bytes)

    @property
    def limits(self) -> Limits:
        return Limits(**{field.name: int(getattr(self, field.name)) for field in fields(Limits)})

    @property
    def keys(self) -> list[ApiKey]:
        return [ApiKey.parse(entry.get_secret_value()) for entry in self.api_keys]

    def quotas(self) -> dict[str, int | None]:
        """By owner: the largest that any of its keys names, or else the default."""
        named = {key.owner: key.quota for key in sorted(self.keys, key=lambda key: key.quota or 0)}
        return {owner: quota or self.quota_bytes for owner, quota in (named or {LOCAL_OWNER: None}).items()}

    def stated_limits(self) -> dict[str, int]:
        """Every limit that a client can meet, by the name of its setting."""
        limits = {name: int(value) for name, value in self if name.startswith("max_")}
        return limits | {"requests_per_second": self.requests_per_second}

    def require_redis_url(self) -> str:
        if self.redis_url is None:
            raise StartupError(f"Say where Redis is, with --redis-url or {PREFIX}REDIS_URL.")
        return self.redis_url.get_secret_value()

    def check_listening(self) -> None:
        """Refuse to let other machines in without a key."""
        if not self.api_keys and not is_loopback(self.host):
            raise StartupError(
                f"Listening on {self.host} would let anyone on the network use the service. "
                f"Set {PREFIX}API_KEYS, or listen on 127.0.0.1."
            )

    def environment(self) -> dict[str, str]:
        """The variables that give a child process these settings."""
        return {PREFIX + name.upper(): _as_text(value) for name, value in self}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _as_text(value: object) -> str:
    match value:
        case None:
            return ""
        case SecretStr():
            return value.get_secret_value()
        case tuple():
            return ",".join(map(_as_text, value))
        case _:
            return str(value)
