"""Puts the application together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from scd_server.api.errors import handle_errors
from scd_server.api.gate import Gate
from scd_server.api.pages import add_pages
from scd_server.api.routes import stream_routes
from scd_server.api.schemas import Health, Refusal
from scd_server.store.database import Database
from scd_server.streams.service import StreamService


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the token, which the gate checks before any route sees the request."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{}, {"token": []}]
        return schema


def create_app(database: Database, token: str | None, memory_bytes: int, is_stopping: Callable[[], bool]) -> ASGIApp:
    """The application closes `database` when it shuts down. Requests that only wait end once it `is_stopping`."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        database.close()

    app = _App(
        title="SCD",
        summary="Change detection for learning agents: no change, new context, known context or partial change",
        version=version("scd-service"),
        servers=[{"url": "."}],  # beside the schema, whatever prefix a proxy gives both
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # it would look for providers at each request
    )
    # `include_router` would match each request twice.
    app.router.routes += stream_routes(StreamService(database, memory_bytes), is_stopping).routes
    add_pages(app)

    @app.get("/healthz", operation_id="health")
    async def health() -> Health:
        """Whether the server is up."""
        return Health()

    @app.get("/readyz", operation_id="readiness", responses={503: {"model": Refusal, "description": "It does not"}})
    def readiness() -> Health:
        """Whether the database takes writes."""
        database.check_writable()
        return Health()

    @app.get(
        "/metrics", operation_id="metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def metrics() -> Response:
        """Counts and timings, for Prometheus."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    handle_errors(app)
    return Gate(app, token)
