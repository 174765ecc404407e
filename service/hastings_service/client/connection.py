"""Requests to the server: repeated where that is safe, and with failures turned into the client's errors."""

import datetime
import itertools
import json
import random
import secrets
from collections.abc import Mapping
from contextlib import suppress
from io import BytesIO
from time import sleep
from typing import Any, BinaryIO
from urllib.parse import quote

import httpx
import orjson

from hastings_service.client.errors import ApiError, ClientError, UnreachableError
from hastings_service.client.waiting import Progress, wait_until_ended

Parameters = Mapping[str, Any]

FIRST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
# After one of these the request has surely not been carried out, so any request may be repeated.
_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
_TURNED_AWAY = 429
_PASSING_FAULTS = (502, 503, 504)


def path_of(collection: str, identifier: str) -> str:
    """An id stays one segment of the path whatever it holds, so that it can't name another route."""
    if not identifier.strip("."):
        raise ClientError(f"{identifier!r} is not an id.")
    return f"/v1/{collection}/{quote(identifier, safe='')}"


class Connection:
    def __init__(self, http: httpx.Client, retries: int) -> None:
        self.http = http
        self._retries = retries

    def get(self, path: str, **parameters: Any) -> Any:
        return self._json(self._request("GET", path, parameters))

    def get_when_done(self, path: str, timeout: float | None, **parameters: Any) -> Any:
        """For a route that tells only of its progress until a worker has the answer."""
        replies: list[Any] = []

        def look(seconds: float) -> Progress:
            replies[:] = [self.get(path, wait=seconds, **parameters)]
            return Progress("progress" not in replies[0], 0, "")

        wait_until_ended(look, timeout, shown=False)
        return replies[0]

    def post(self, path: str, document: object = None, *, key: str | None = None, **parameters: Any) -> Any:
        """Every attempt carries the same Idempotency-Key, so the server acts once."""
        body = json.dumps(document, default=_as_list).encode() if document is not None else None
        headers = {"Content-Type": "application/json", "Idempotency-Key": key or secrets.token_urlsafe(24)}
        return self._json(self._request("POST", path, parameters, content=body, headers=headers))

    def upload(self, path: str, body: bytes, **parameters: Any) -> Any:
        return self._json(self._request("POST", path, parameters, content=body), repeatable=False)

    def delete(self, path: str) -> None:
        self._send(self._request("DELETE", path, {}), BytesIO())

    def download(self, path: str, parameters: Parameters, sink: BinaryIO) -> httpx.Headers:
        return self._send(self._request("GET", path, parameters), sink)

    def _request(self, method: str, path: str, parameters: Parameters, **more: Any) -> httpx.Request:
        given = {name: value for name, value in parameters.items() if value is not None}
        return self.http.build_request(method, path, params=given, **more)

    def _json(self, request: httpx.Request, *, repeatable: bool = True) -> Any:
        sink = BytesIO()
        self._send(request, sink, repeatable=repeatable)
        try:
            return orjson.loads(sink.getvalue())
        except orjson.JSONDecodeError as error:
            raise ClientError(f"The reply is not JSON. Is {self._address} a Hastings server?") from error

    def _send(self, request: httpx.Request, sink: BinaryIO, *, repeatable: bool = True) -> httpx.Headers:
        for attempt in itertools.count():
            last, asked_pause = attempt >= self._retries, 0.0
            try:
                response = self._exchange(request, sink)
            except httpx.RequestError as error:
                if last or not (repeatable or isinstance(error, _NOT_SENT)):
                    raise UnreachableError(f"No reply from {self._address}: {error}") from error
            else:
                status = response.status_code
                # An earlier attempt may have deleted it, and only its reply been lost.
                if response.is_success or (attempt and request.method == "DELETE" and status == 404):
                    break
                if last or not (status == _TURNED_AWAY or (repeatable and status in _PASSING_FAULTS)):
                    raise self._refusal(response)
                asked_pause = _asked_pause(response)
            sleep(min(LONGEST_PAUSE, max(asked_pause, FIRST_PAUSE * 2**attempt * random.uniform(0.5, 1))))
        return response.headers

    def _exchange(self, request: httpx.Request, sink: BinaryIO) -> httpx.Response:
        """One attempt. A good reply's body replaces what `sink` held."""
        response = self.http.send(request, stream=True)
        try:
            if response.is_success:
                sink.seek(0)
                sink.truncate()
                sink.writelines(response.iter_bytes())
            else:
                response.read()
        finally:
            response.close()
        return response

    def _refusal(self, response: httpx.Response) -> ApiError:
        if response.headers.get("content-type", "").startswith("application/problem+json"):
            return ApiError(response.json())
        status, title = response.status_code, response.reason_phrase
        detail = f"{self._address} answered {status} {title}."
        return ApiError(
            {"type": "about:blank", "title": title, "status": status, "detail": detail, "code": "http_error"}
        )

    @property
    def _address(self) -> str:
        return str(self.http.base_url.copy_with(userinfo=b"")).rstrip("/")


def _asked_pause(response: httpx.Response) -> float:
    seconds = response.headers.get("retry-after", "")
    return float(seconds) if seconds.isdecimal() else 0.0


def as_sent(spec: Mapping[str, Any]) -> dict[str, Any]:
    """With its data as JSON can carry them. For Stan, NaN and infinities go as text."""
    target = spec.get("target")
    if not isinstance(target, Mapping):
        return dict(spec)
    if "stan" in target:
        return {**spec, "target": json.loads(json.dumps(dict(target), default=_as_list), parse_constant=str)}
    return {**spec, "target": {**target, "data": as_columns(target["data"])} if "data" in target else target}


def as_columns(data: Any) -> Any:
    """From a mapping, rows or a data frame, with gaps as nulls, and dates and the order of levels kept."""
    if isinstance(data, list) and data and all(isinstance(row, Mapping) for row in data):
        data = {name: [row.get(name) for row in data] for name in data[0]}

    def column(value: Any) -> Any:
        value = [value] if isinstance(value, datetime.date) else value
        if hasattr(value, "dtype") or (
            isinstance(value, list)
            and any(x != x or hasattr(x, "year") for x in value if not hasattr(x, "__len__"))
        ):
            from hastings_sampler.data import as_json

            with suppress(ValueError):
                return as_json(value)
        return value

    return {name: column(value) for name, value in data.items()} if hasattr(data, "items") else data


def _as_list(value: Any) -> object:
    """NumPy's and pandas's values as JSON."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if not hasattr(value, "tolist"):
        raise TypeError(f"A spec is sent as JSON, which can't hold a {type(value).__name__}.")
    return value.tolist()
