"""Reads a request's body into its model. Each limit is checked before the work that it bounds.

FastAPI would parse a body of any size on the event loop, and so hold up every other request.
"""

import asyncio
import json
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import msgspec
import numpy as np
from fastapi import HTTPException, Request
from pydantic import ValidationError

from scd import InvalidInput, LimitExceeded
from scd_server import limits
from scd_server.api.errors import first_fault
from scd_server.api.schemas import Body
from scd_server.errors import Abandoned
from scd_server.streams.shares import WHOLE_BYTES, Share

Model = TypeVar("Model", bound=Body)
Result = TypeVar("Result")

_LARGE_BYTES = 2**20
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
# Parsing holds the GIL, so taking turns costs nothing, and few bodies are ever held as Python objects at once.
_parsing_medium, _parsing_large = anyio.CapacityLimiter(4), anyio.CapacityLimiter(1)


def documented(model: type[Body], examples: dict[str, Any], required: bool = True) -> dict[str, Any]:
    """A route's `openapi_extra`."""
    shown = {summary: {"summary": summary, "value": value} for summary, value in examples.items()}
    content = {"schema": model.model_json_schema(), "examples": shown}
    return {"requestBody": {"required": required, "content": {"application/json": content}}}


async def read(
    request: Request, share: Share, model: type[Model], compact: Callable[[Model], Result], default: bytes = b""
) -> Callable[[], Result]:
    """Gives what `compact` makes of the body, for which `default` stands in if it is empty.

    A small body is parsed by that call, so that it can share the thread that judges it. A large one is parsed here.
    """
    body = await _receive(request, share) or default
    share.body_bytes = len(body)
    share.has_hung_up = _Sender(request).has_hung_up

    def parse() -> Result:
        share.check_wanted()
        checked = _checked(body, model)
        share.fill_table(*checked.table_shape())
        return compact(checked)

    if len(body) <= WHOLE_BYTES:
        return parse
    share.check_wanted()  # starts the watch before the wait for a turn
    limiter = _parsing_medium if len(body) <= _LARGE_BYTES else _parsing_large
    result = await anyio.to_thread.run_sync(parse, limiter=limiter)
    return lambda: result


class _Sender:
    """Watched from the first question on, which may come from any thread."""

    def __init__(self, request: Request) -> None:
        self._request, self._loop = request, asyncio.get_running_loop()
        self._hang_up: Future[Any] | None = None

    def has_hung_up(self) -> bool:
        if self._hang_up is None:  # nothing else can follow the body
            self._hang_up = asyncio.run_coroutine_threadsafe(self._next_message(), self._loop)
        return self._hang_up.done()

    async def _next_message(self) -> Any:
        return await self._request.receive()


async def _receive(request: Request, share: Share) -> bytes:
    if request.scope["query_string"]:
        raise InvalidInput("is not a parameter; this route reads only its body", next(iter(request.query_params), "?"))
    headers: dict[bytes, bytes] = dict(request.scope["headers"])
    _check_size(length := int(headers.get(b"content-length", 0)))
    # A web page can post other types across origins unasked, but not this one.
    is_json = headers.get(b"content-type", b"").partition(b";")[0].strip().lower() == b"application/json"
    if not is_json and (length or b"transfer-encoding" in headers):
        raise HTTPException(415, "send the body with Content-Type: application/json")
    body, more = await _extend(request, b"", _LARGE_BYTES)
    if more or len(body) > _LARGE_BYTES:
        await share.await_room(length or limits.MAX_BODY_BYTES)  # the rest waits in the network's buffers
    if more:
        try:
            async with asyncio.timeout(limits.MAX_BODY_SECONDS):
                body, _ = await _extend(request, body, limits.MAX_BODY_BYTES)
        except TimeoutError:
            raise HTTPException(408, f"the body took over the limit of {limits.MAX_BODY_SECONDS} s to arrive") from None
        _check_size(len(body))
    return body


async def _extend(request: Request, start: bytes, most: int) -> tuple[bytes, bool]:
    """Extend `start` until the body ends or passes `most` bytes. Also gives whether more is to come."""
    chunks, size, more = [start], len(start), True
    while more and size <= most:
        message = await request.receive()
        if message["type"] != "http.request":
            raise Abandoned("the connection closed before the body ended")
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
    return b"".join(chunks), more


def _checked(body: bytes, model: type[Model]) -> Model:
    _check_structure(body)
    try:
        return model.model_validate(_loads(body))
    except ValidationError as error:
        fault = first_fault(error.errors())
    raise fault


def _loads(body: bytes) -> Any:
    with suppress(msgspec.DecodeError, ValueError):
        return msgspec.json.decode(body)
    # The slower parser lets NaN, infinity and lone surrogates through to the checks that name their column and index.
    try:
        return json.loads(body.decode("utf-8-sig"))
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON: {error}") from None


def _check_size(size: int) -> None:
    if size > limits.MAX_BODY_BYTES:
        raise LimitExceeded(f"the body is over the size limit of {limits.MAX_BODY_BYTES // 2**20} MiB")


def _check_structure(body: bytes) -> None:
    """Count values and nesting from the punctuation alone, as parsing takes up to forty times a body's size."""
    if len(body) <= limits.MAX_BODY_VALUES and body.count(b"[") + body.count(b"{") <= limits.MAX_NESTING:
        return
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(body.translate(None, _NOT_STRUCTURE), np.uint8)
    marks = marks[~np.logical_xor.accumulate(marks == ord('"'))]
    opens, closes = (marks == ord("[")) | (marks == ord("{")), (marks == ord("]")) | (marks == ord("}"))
    # Depth moves by one at a time, so it passes the limit before eight bits could overflow.
    if np.cumsum(opens.view(np.int8) - closes.view(np.int8), dtype=np.int8).max(initial=0) > limits.MAX_NESTING:
        raise LimitExceeded(f"the body is over the nesting limit of {limits.MAX_NESTING} levels")
    if np.count_nonzero(opens) + np.count_nonzero(marks == ord(",")) > limits.MAX_BODY_VALUES:
        raise LimitExceeded(f"the body is over the limit of {limits.MAX_BODY_VALUES:,} values")
