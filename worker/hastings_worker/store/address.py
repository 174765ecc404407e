"""From a URL to a client: of one server, or of whichever server the Sentinels name as the primary."""

from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import redis
import redis.asyncio
from redis.connection import parse_url

from hastings_worker.errors import StartupError

_SENTINEL_PORT = 26379
_SENTINEL_SECONDS = 1
_OPTIONS: dict[str, Any] = {"protocol": 2, "max_connections": 1024, "socket_read_size": 1 << 18}


def connect(url: str) -> redis.Redis:
    client: redis.Redis = _client(redis, url)
    return client


def connect_async(url: str) -> redis.asyncio.Redis:
    client: redis.asyncio.Redis = _client(redis.asyncio, url)
    return client


def is_being_replaced(client: redis.Redis) -> bool:
    """Whether a Sentinel is moving away from the server of this one-connection client. That server takes
    writes, which will be lost, for some seconds more. At first only the Sentinel in charge knows."""
    pool = client.connection_pool
    if not isinstance(pool, redis.SentinelConnectionPool):
        return False
    connection: Any = client.connection
    for sentinel in pool.sentinel_manager.sentinels:
        with suppress(redis.RedisError, KeyError):
            primary = sentinel.sentinel_masters()[pool.service_name]
            moved = (primary["ip"], primary["port"]) != (connection.host, connection.port)
            if moved or "failover_in_progress" in primary["flags"]:
                return True
    return False


def _client(library: Any, url: str) -> Any:
    try:
        if urlsplit(url).scheme.endswith("+sentinel"):
            return _primary(library, url)
        return library.Redis.from_url(url, **_OPTIONS)
    except ValueError:
        # Its own message may quote part of the password.
        raise StartupError(
            "The Redis URL should look like redis://:PASSWORD@HOST:6379/0, rediss://..., unix:///PATH or "
            "redis+sentinel://:PASSWORD@HOST:26379,HOST:26379/NAME/0, with any special characters in the "
            "password percent-encoded."
        ) from None


def _primary(library: Any, url: str) -> Any:
    parts = urlsplit(url)
    credentials, _, hosts = parts.netloc.rpartition("@")
    addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
    name, _, database = parts.path.strip("/").partition("/")
    if not name or not all(address.hostname for address in addresses):
        raise ValueError
    options = parse_url(f"redis://{credentials}@/{int(database or 0)}?{parts.query}")
    options["ssl"] = parts.scheme.startswith("rediss")
    logins = {field: options.pop(f"sentinel_{field}", None) for field in ("username", "password")}
    tls = {option: value for option, value in options.items() if option.startswith("ssl")}
    # A Sentinel that is silent is not tried again, as the next one knows as much.
    haste = {"retry": None, "socket_timeout": _SENTINEL_SECONDS, "socket_connect_timeout": _SENTINEL_SECONDS}
    sentinels = library.Sentinel(
        [(address.hostname, address.port or _SENTINEL_PORT) for address in addresses],
        sentinel_kwargs={"protocol": 2} | haste | logins | tls,
    )
    return sentinels.master_for(unquote(name), **_OPTIONS | options)
