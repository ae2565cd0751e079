"""A short way to the one route that is called thousands of times a second."""

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from scd_server.api.errors import response_for


class Express:
    """Calls a route's function directly. FastAPI's way to it would take longer than judging a small batch."""

    def __init__(self, app: ASGIApp, route: APIRoute) -> None:
        self._app, self._route = app, route

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        route = self._route
        if scope.get("method") != "POST" or not (match := route.path_regex.match(scope["path"])):
            return await self._app(scope, receive, send)
        scope["route"] = route
        try:
            response = await route.endpoint(match["name"], Request(scope, receive))
        except Exception as error:
            response = response_for(error)
        await response(scope, receive, send)
        return None
