"""One exchange with a server: its address, the token, retries, and what an error reply means."""

import math
import os
import random
import ssl
import time
from collections.abc import Generator
from email.utils import mktime_tz, parsedate_tz
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

import httpx
import msgspec

from scd.errors import InvalidInput, LimitExceeded, ScdError

Result = TypeVar("Result")
Http = TypeVar("Http", httpx.Client, httpx.AsyncClient)
Operation: TypeAlias = Generator[httpx.Request | float, httpx.Response | httpx.RequestError | None, Result]
"""Yields a request and is sent its reply or its failure, or yields a pause in seconds."""

DEFAULT_URL = "http://127.0.0.1:8000"

_FIRST_CONTACT = 2.0  # seconds; a server that has never answered is more likely absent than restarting
_CONNECT_TIMEOUT = 3.0
_LONGEST_HOLD = 60.0  # no server waits longer for an event
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_PASSING_STATUSES = {408, 429, 502, 503, 504}
_LOOPBACK = {"127.0.0.1", "::1", "localhost"}
_jitter = random.SystemRandom()  # the global generator may be the user's, seeded, and a fork would copy any other


class Unavailable(ScdError, ConnectionError):
    """The server could not be reached, or could not serve, for as long as the client was to retry."""


class ServerError(ScdError):
    """A refusal that is not about the steps themselves. `code` is the server's, such as "unauthorized"."""

    def __init__(self, message: str, code: str | None = None, expected_offset: int | None = None) -> None:
        super().__init__(message)
        self.code, self.expected_offset = code, expected_offset


class Connection:
    def __init__(self, url: str, token: str | None, retry_for: float, timeout: float) -> None:
        self._base = _parse_address(url)
        self.url = str(self._base).rstrip("/")
        self._token = token or os.environ.get("SCD_TOKEN")
        self._retry_for = retry_for
        self._timeouts = httpx.Timeout(timeout, connect=min(timeout, _CONNECT_TIMEOUT)).as_dict()
        self._timeout = timeout
        self._has_answered = False

    def open(self, kind: type[Http]) -> Http:
        if self._base.scheme == "https" or self._base.host not in _LOOPBACK:
            return kind()
        # No proxy can reach our loopback, and none should see the token. Plain HTTP needs no certificates loaded.
        return kind(trust_env=False, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def exchange(self, method: str, path: str, body: bytes | None = None, held_for: float = 0) -> Operation[Any]:
        """The parsed reply. Every route is safe to repeat, so passing failures are retried with back-off.

        held_for: seconds that the server was asked to wait, which are no part of the timeout.
        """
        pause, started, failing_since = _FIRST_PAUSE, time.monotonic(), None
        while True:
            reply = yield self._request(method, path, body, held_for)
            if isinstance(reply, httpx.Response):
                self._has_answered = True
                if method == "DELETE" and reply.status_code == 404 and failing_since is not None:
                    return None  # an earlier attempt did it, and its reply was lost
                if reply.status_code not in _PASSING_STATUSES:
                    return self._read(reply)
                cause, asked = str(self._refusal(reply)), _retry_after(reply)
            else:
                cause, asked = str(reply) or type(reply).__name__, 0.0
            failing_since = failing_since or time.monotonic()
            waited = time.monotonic() - failing_since
            if not self._has_answered and time.monotonic() - started >= min(self._retry_for, _FIRST_CONTACT):
                raise Unavailable(f"cannot reach {self.url} ({cause}); is `scd serve` running there?")
            if waited >= self._retry_for:
                raise Unavailable(f"{self.url} is unavailable ({cause}); gave up after {waited:.0f} s")
            if asked > math.ceil(self._retry_for - waited):
                raise Unavailable(f"{self.url} is unavailable ({cause}), and asks to be left alone for {asked:.0f} s")
            yield asked + pause * _jitter.uniform(0.5, 1)
            pause = min(2 * pause, _LONGEST_PAUSE)

    def _request(self, method: str, path: str, body: bytes | None, held_for: float) -> httpx.Request:
        headers = {} if body is None else {"Content-Type": "application/json"}
        # A server writes its token file as it starts, so look until it is there.
        self._token = self._token or _token_from_file()
        if self._token:
            if not (self._token.isascii() and self._token.isprintable()):
                raise ScdError("the token must be one line of ASCII text")
            headers["Authorization"] = f"Bearer {self._token.strip()}"
        timeouts = self._timeouts | {"read": self._timeout + min(max(0, held_for), _LONGEST_HOLD)}
        return httpx.Request(method, self.url + path, content=body, headers=headers, extensions={"timeout": timeouts})

    def _read(self, reply: httpx.Response) -> Any:
        if reply.is_success:
            try:
                return None if reply.status_code == 204 else msgspec.json.decode(reply.content)
            except ValueError:
                pass
        raise self._refusal(reply)

    def _refusal(self, reply: httpx.Response) -> ScdError:
        try:
            error = msgspec.json.decode(reply.content)["error"]
            code, message = error["code"], error["message"]
        except (ValueError, KeyError, TypeError):
            return ServerError(f"{self.url} answered {reply.status_code} {reply.reason_phrase}, not as SCD does")
        if code in ("invalid_input", "limit_exceeded"):
            kind = InvalidInput if code == "invalid_input" else LimitExceeded
            return kind(error["cause"], error["field"], error["index"])
        if code == "unauthorized":
            problem = "refused the token" if self._token else "wants a token"
            message = f"{self.url} {problem}; set SCD_TOKEN or SCD_TOKEN_FILE, or pass token="
        return ServerError(message, code, error["expected_offset"])


def _retry_after(reply: httpx.Response) -> float:
    """The seconds that a server or proxy asks us to wait, which it may give as a date."""
    text = reply.headers.get("Retry-After", "")
    if text.isdecimal():
        return float(text)
    date = parsedate_tz(text)
    return max(0.0, mktime_tz(date) - time.time()) if date else 0.0


def _parse_address(url: str) -> httpx.URL:
    try:
        address = httpx.URL(url)
    except httpx.InvalidURL:
        address = httpx.URL()
    # The text is not quoted back, since it may hold a secret.
    if address.userinfo:
        raise ScdError("a server's address takes no password; set SCD_TOKEN or pass token=")
    sound = address.scheme in ("http", "https") and address.host and 0 <= (address.port or 0) < 2**16
    if not sound or address.query or address.fragment:
        raise ScdError(f"a server's address must look like {DEFAULT_URL}")
    return address


def _token_from_file() -> str | None:
    if not (path := os.environ.get("SCD_TOKEN_FILE")):
        return None
    try:
        return Path(path).read_text("utf-8", "replace").strip()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ScdError(f"cannot read SCD_TOKEN_FILE ({path}): {error.strerror}") from None
