"""Reads what a request holds. Each limit is checked before the work that it bounds."""

import asyncio
import json
import re
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import fields
from typing import Any, TypeVar
from urllib.parse import unquote

import msgspec
import numpy as np
from fastapi import HTTPException, Request

from scd import InvalidInput, LimitExceeded, Settings
from scd.columns import describe
from scd.steps import COLUMNS, Batch
from scd_server import limits
from scd_server.streams.live import Submission

Result = TypeVar("Result")

SETTINGS = tuple(field.name for field in fields(Settings))

_SMALL_BYTES, _LARGE_BYTES, _LARGE_AT_ONCE = 2**16, 2**20, 4
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{},"'))
# Parsing holds the GIL, so taking turns costs nothing, and few bodies are ever held as Python objects at once.
_parsing_medium, _parsing_large = threading.Semaphore(4), threading.Semaphore(1)


class Bodies:
    """Receives bodies, a few large ones at a time. The rest wait in the network's buffers, not in ours."""

    def __init__(self) -> None:
        self._large = asyncio.Semaphore(_LARGE_AT_ONCE)

    async def handle(self, request: Request, work: Callable[[bytes], Awaitable[Result]]) -> Result:
        if request.scope["query_string"]:
            raise InvalidInput(
                "is not a parameter; this route reads only its body", next(iter(request.query_params), "?")
            )
        headers: dict[bytes, bytes] = dict(request.scope["headers"])
        _check_size(length := int(headers.get(b"content-length", 0)))
        # A web page can post other types across origins unasked, but not this one.
        is_json = headers.get(b"content-type", b"").partition(b";")[0].strip().lower() == b"application/json"
        if not is_json and (length or b"transfer-encoding" in headers):
            raise HTTPException(415, "send the body with Content-Type: application/json")
        body, more = await _receive(request, b"", _LARGE_BYTES)
        if not more and len(body) <= _LARGE_BYTES:
            return await work(body)
        async with self._large:
            if more:
                try:
                    async with asyncio.timeout(limits.MAX_BODY_SECONDS):
                        body, _ = await _receive(request, body, limits.MAX_BODY_BYTES)
                except TimeoutError:
                    cause = f"the body took over the limit of {limits.MAX_BODY_SECONDS} s to arrive"
                    raise HTTPException(408, cause) from None
            _check_size(len(body))
            return await work(body)


async def _receive(request: Request, start: bytes, most: int) -> tuple[bytes, bool]:
    """Extend `start` until the body ends or passes `most` bytes. Also gives whether more is to come."""
    chunks, size, more = [start], len(start), True
    while more and size <= most:
        message = await request.receive()
        if message["type"] != "http.request":
            raise HTTPException(400, "the connection closed before the body ended")
        chunks.append(message.get("body", b""))
        size, more = size + len(chunks[-1]), message.get("more_body", False)
    return b"".join(chunks), more


def stream_name(segment: str) -> str:
    """From a segment of the path, still percent-encoded."""
    name = checked_text("name", unquote(segment, errors="surrogateescape"))
    if name in (".", ".."):
        raise InvalidInput('must not be "." or "..", which URLs cannot carry', "name")
    return name


def checked_text(field: str, text: object) -> str:
    if not isinstance(text, str):
        raise InvalidInput(f"must be a string, not {describe(text)}", field)
    if len(text) > limits.MAX_NAME_LENGTH:
        raise LimitExceeded(f"is over the name length limit of {limits.MAX_NAME_LENGTH} characters", field)
    if _CONTROL.search(text):
        raise InvalidInput("must be UTF-8 text without control characters", field)
    return text


def submission(body: bytes) -> Submission:
    batch, extras = _batch(body, ("offset", "writer"))
    offset = extras.get("offset")
    if offset is not None:
        if type(offset) not in (int, float) or not 0 <= offset <= limits.MAX_COUNT or offset % 1:
            raise InvalidInput(f"must be a whole number from 0 up, not {describe(offset)}", "offset")
        offset = int(offset)
    return Submission.of(batch, offset, checked_text("writer", extras.get("writer", "")))


def sequence(body: bytes) -> tuple[Batch, Settings]:
    batch, given = _batch(body, SETTINGS)
    return batch, Settings(**given)


def given_settings(body: bytes) -> dict[str, Any]:
    with _turn(body):
        document = _document(body or b"{}")
    for name in document:
        if name not in SETTINGS:
            raise InvalidInput(f"is not a setting; the settings are {', '.join(SETTINGS)}", name)
    return _pop(document, SETTINGS)


def _batch(body: bytes, extras: tuple[str, ...]) -> tuple[Batch, dict[str, Any]]:
    with _turn(body):
        document = _document(body)
        try:
            given = _pop(document, extras)
            for name in COLUMNS:
                if isinstance(document.get(name), list) and (steps := len(document[name])) > limits.MAX_BATCH_STEPS:
                    cause = f"has {steps:,} steps, over the limit of {limits.MAX_BATCH_STEPS:,} steps in a batch"
                    raise LimitExceeded(cause, name)
            return Batch.parse(document), given
        finally:
            document.clear()


def _pop(document: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := document.pop(name, None)) is not None}


def _turn(body: bytes) -> AbstractContextManager[object]:
    if len(body) <= _SMALL_BYTES:
        return nullcontext()
    return _parsing_medium if len(body) <= _LARGE_BYTES else _parsing_large


def _document(body: bytes) -> dict[str, Any]:
    _check_structure(body)
    document = _loads(body)
    if not isinstance(document, dict):
        raise InvalidInput(f"the body must be a JSON object, not {describe(document)}")
    return document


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
