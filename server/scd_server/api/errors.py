"""Turns every failure into the one error shape."""

import logging
from collections.abc import Mapping

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from scd.errors import InvalidInput, LimitExceeded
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
    @app.exception_handler(InvalidInput)
    async def refused(_: Request, error: InvalidInput) -> Response:
        return _response(*next(REFUSALS[kind] for kind in type(error).__mro__ if kind in REFUSALS), error)

    @app.exception_handler(RequestValidationError)
    async def bad_parameter(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        cause = (
            first["msg"].replace("Input should", "must").replace("Extra inputs are not permitted", "is no parameter")
        )
        return await refused(request, InvalidInput(cause, str(first["loc"][-1])))

    @app.exception_handler(HTTPException)
    async def bad_request(_: Request, error: HTTPException) -> Response:
        return refusal(error.status_code, error.detail, error.headers)

    @app.exception_handler(Unavailable)
    @app.exception_handler(MemoryError)
    async def unavailable(_: Request, error: Exception) -> Response:
        log.error("%s", str(error) or "out of memory")
        cause = "the server cannot use its database, or is out of space; send the same request again"
        return refusal(503, cause, {"Retry-After": "1"})

    @app.exception_handler(Exception)
    async def crashed(_: Request, __: Exception) -> Response:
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
    return Response(orjson.dumps({"error": body}), status, headers, "application/json")


def _sendable(text: str) -> str:
    """Messages quote the request, which may hold lone surrogates, and megabytes of them."""
    short = text if len(text) <= 1000 else f"{text[:500]}...{text[-500:]}"
    return short.encode(errors="backslashreplace").decode()
