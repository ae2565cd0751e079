"""Turns every failure into the one error shape."""

import logging
from collections.abc import Mapping

import msgspec
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from scd.errors import InvalidInput, LimitExceeded, ScdError
from scd_server.errors import OffsetConflict, SettingsConflict, Unavailable, UnknownStream

log = logging.getLogger("scd")

CODES = {
    400: "malformed_json",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    408: "timeout",
    415: "unsupported_media_type",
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
        return response_for(error)

    for kind in (ScdError, RequestValidationError, HTTPException, MemoryError, Exception):
        app.add_exception_handler(kind, handle)


def response_for(error: Exception) -> Response:
    match error:
        case InvalidInput():
            return _response(*next(REFUSALS[kind] for kind in type(error).__mro__ if kind in REFUSALS), error)
        case RequestValidationError():
            first = error.errors()[0]
            cause = "is not a parameter" if first["type"] == "extra_forbidden" else first["msg"]
            return response_for(InvalidInput(cause.replace("Input should", "must"), str(first["loc"][-1])))
        case HTTPException():
            return refusal(error.status_code, error.detail, error.headers)
        case Unavailable() | MemoryError():
            log.error("%s", str(error) or "out of memory")
            cause = "the server cannot use its database, or is out of space; send the same request again"
            return refusal(503, cause, {"Retry-After": "1"})
        case _:
            log.error("a request failed", exc_info=error)
            return refusal(500, "the server failed; its log has the details", {"Connection": "close"})


def _response(status: int, code: str, error: InvalidInput, headers: Mapping[str, str] | None = None) -> Response:
    body = {
        "code": code,
        "message": _sendable(str(error)),
        "cause": _sendable(error.cause),
        "field": error.field and _sendable(error.field),
        "index": error.index,
        "expected_offset": error.expected if isinstance(error, OffsetConflict) else None,
    }
    return Response(msgspec.json.encode({"error": body}), status, headers, "application/json")


def _sendable(text: str) -> str:
    """Messages quote the request, which may hold lone surrogates, and megabytes of them."""
    short = text if len(text) <= 1000 else f"{text[:500]}...{text[-500:]}"
    return short.encode(errors="backslashreplace").decode()
