"""The dashboard and the API's reference. Their addresses are relative, so they also work under a proxy's prefix."""

import mimetypes
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from fastapi.staticfiles import StaticFiles
from starlette.types import Scope

_DASHBOARD_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}
# Python would take these from Windows' registry, where other programs change them.
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


class _Dashboard(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_DASHBOARD_HEADERS)
        return response


def add_pages(app: FastAPI) -> None:
    for suffix, media_type in _MEDIA_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    dashboard = _Dashboard(directory=Path(__file__).parent.parent / "dashboard")
    app.mount("/dashboard", dashboard, "dashboard")
    app.mount("/swagger", StaticFiles(packages=[("fastapi_offline", "static")]), "swagger")

    @app.get("/", include_in_schema=False)
    async def index(request: Request) -> Response:
        return await dashboard.get_response("index.html", request.scope)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return get_swagger_ui_html(
            title=f"{app.title} API",
            openapi_url="openapi.json",
            swagger_js_url="swagger/swagger-ui-bundle.js",
            swagger_css_url="swagger/swagger-ui.css",
            swagger_favicon_url="dashboard/icon.svg",
            swagger_ui_parameters={"validatorUrl": None},
        )
