"""What every request passes first: who may ask, and how long the answer took."""

import logging
from functools import cache, lru_cache
from hmac import compare_digest
from ipaddress import ip_address
from time import perf_counter
from urllib.parse import urlsplit

from fastapi import Response
from prometheus_client import Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scd_server import metrics
from scd_server.api.errors import refusal

log = logging.getLogger("scd")


class Gate:
    """With a token, /v1 wants it. Without one, the server answers this machine's programs but not its web pages."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app = app
        self._token = token and token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        # Routes are matched before decoding, so that a stream's name can hold a slash.
        scope["path"] = scope["raw_path"].decode("latin-1")
        began = perf_counter()

        async def timed_send(message: Message) -> None:
            await send(message)
            if message["type"] == "http.response.start":
                _record(scope, message["status"], perf_counter() - began)

        await (self._refusal(scope) or self._app)(scope, receive, timed_send)
        return None

    def _refusal(self, scope: Scope) -> Response | None:
        headers: dict[bytes, bytes] = dict(scope["headers"])
        if self._token:
            scheme, _, offered = headers.get(b"authorization", b"").partition(b" ")
            if scope["path"].startswith("/v1") and not (
                scheme.lower() == b"bearer" and compare_digest(offered.strip(), self._token)
            ):
                cause = "send the server's token as Authorization: Bearer TOKEN"
                return refusal(401, cause, {"WWW-Authenticate": "Bearer"})
            return None
        host = headers.get(b"host", b"")
        if not _names_loopback(host):
            return refusal(403, "without a token, the Host header must be localhost or a loopback address")
        if (origin := headers.get(b"origin")) is not None and origin.partition(b"://")[2] != host:
            return refusal(403, "without a token, requests from another Origin are refused")
        return None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(16)
def _names_loopback(header: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{header.decode()}").hostname or "")
    except ValueError:
        return False


def _record(scope: Scope, status: int, seconds: float) -> None:
    _timer(getattr(scope.get("route"), "name", None) or "other", status).observe(seconds)
    # Neither the query nor a header is logged, as either may hold a token.
    level = logging.DEBUG if status < 400 or status == 404 else logging.INFO
    log.log(level, "%s %.300r: %d in %.1f ms", scope["method"], scope["path"], status, 1000 * seconds)


@cache
def _timer(route: str, status: int) -> Histogram:
    return metrics.REQUEST_SECONDS.labels(route, status)
