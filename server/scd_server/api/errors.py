"""Turns every failure into the one error shape."""

import logging
import traceback
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from scd.errors import InvalidInput, LimitExceeded, ScdError
from scd_server.api.schemas import Error, Refusal
from scd_server.errors import Abandoned, Busy, OffsetConflict, SettingsConflict, Unavailable, UnknownStream

log = logging.getLogger("scd")

CODES = {
    400: "malformed_json",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "timeout",
    415: "unsupported_media_type",
    499: "abandoned",
    500: "internal_error",
    503: "unavailable",
}
"""Of the refusals that belong to HTTP itself."""
REFUSALS: dict[type[InvalidInput], tuple[int, str]] = {
    InvalidInput: (422, "invalid_input"),
    LimitExceeded: (413, "limit_exceeded"),
    UnknownStream: (404, "unknown_stream"),
    OffsetConflict: (409, "offset_conflict"),
    SettingsConflict: (409, "settings_conflict"),
}


def refusal(status: int, cause: str, headers: Mapping[str, str] | None = None) -> Response:
    return _response(status, CODES.get(status, "invalid_input"), InvalidInput(cause), headers)


def handle_errors(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> Response:
        response = _response_for(error)
        _let_go(error)
        return response

    for kind in (ScdError, RequestValidationError, HTTPException, MemoryError, Exception):
        app.add_exception_handler(kind, handle)


def first_fault(faults: Sequence[Any]) -> InvalidInput:
    """From the errors that pydantic lists."""
    fault = faults[0]
    field = str(fault["loc"][-1]) if fault["loc"] else None
    if isinstance(ours := fault.get("ctx", {}).get("error"), InvalidInput):
        _let_go(ours)
        return type(ours)(ours.cause, ours.field or field)
    cause = "is not a parameter" if fault["type"] == "extra_forbidden" else fault["msg"]
    return InvalidInput(cause.replace("Input should", "must"), field)


def _let_go(error: BaseException | None) -> None:
    """Tracebacks are held in cycles, and would keep a large body or detector until the next full collection."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


def _response_for(error: Exception) -> Response:
    match error:
        case InvalidInput():
            return _response(*next(REFUSALS[kind] for kind in type(error).__mro__ if kind in REFUSALS), error)
        case RequestValidationError():
            return _response_for(first_fault(error.errors()))
        case HTTPException():
            return refusal(error.status_code, error.detail, error.headers)
        case Abandoned():
            return refusal(499, str(error))
        case Busy():
            return refusal(503, str(error), {"Retry-After": "1"})
        case Unavailable() | MemoryError():
            log.error("%s", str(error) or "out of memory")
            cause = "the server cannot use its database, or is out of space; send the same request again"
            return refusal(503, cause, {"Retry-After": "1"})
        case _:
            log.error("a request failed", exc_info=error)
            return refusal(500, "the server failed; its log has the details", {"Connection": "close"})


def _response(status: int, code: str, error: InvalidInput, headers: Mapping[str, str] | None = None) -> Response:
    details = Error(
        code=code,
        message=_sendable(str(error)),
        cause=_sendable(error.cause),
        field=error.field and _sendable(error.field),
        index=error.index,
        expected_offset=error.expected if isinstance(error, OffsetConflict) else None,
    )
    return Response(Refusal(error=details).model_dump_json(), status, headers, "application/json")


def _sendable(text: str) -> str:
    """Messages quote the request, which may hold lone surrogates, and megabytes of them."""
    short = text if len(text) <= 1000 else f"{text[:500]}...{text[-500:]}"
    return short.encode(errors="backslashreplace").decode()
