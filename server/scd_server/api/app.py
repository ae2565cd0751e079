"""Puts the application together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.routing import APIRoute
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp, Scope

from scd_server.api.errors import handle_errors
from scd_server.api.express import Express
from scd_server.api.gate import Gate
from scd_server.api.routes import stream_routes
from scd_server.store.database import Database
from scd_server.store.records import Store
from scd_server.streams.service import StreamService

_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class _Dashboard(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_PAGE_HEADERS)
        return response


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """Adds the token, which the gate checks before any route sees the request."""
        schema = super().openapi()
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
        schema["security"] = [{}, {"token": []}]
        return schema


def create_app(database: Database, token: str | None, memory_bytes: int) -> ASGIApp:
    """The application closes `database` when it shuts down."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        database.close()

    app = _App(
        title="SCD",
        summary="Change detection for learning agents: no change, new context, known context or partial change",
        version=version("scd-service"),
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        swagger_ui_parameters={"validatorUrl": None},
    )
    router = stream_routes(StreamService(Store(database), memory_bytes))
    app.include_router(router)
    dashboard = _Dashboard(directory=Path(__file__).parent.parent / "dashboard", check_dir=False)
    app.mount("/dashboard", dashboard, "dashboard")

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await dashboard.get_response("index.html", request.scope)

    @app.get("/healthz", operation_id="health")
    async def health() -> dict[str, str]:
        """Whether the server is up."""
        return {"status": "ok"}

    @app.get(
        "/metrics", operation_id="metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}}
    )
    async def metrics() -> Response:
        """Counts and timings, for Prometheus."""
        return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    handle_errors(app)
    (steps,) = (route for route in router.routes if isinstance(route, APIRoute) and route.name == "append_steps")
    return Gate(Express(app, steps), token)
