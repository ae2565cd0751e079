"""The /v1 routes."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response

from scd import Report, ScoreCurve
from scd.detector import Detector
from scd_server.api import bodies, schemas
from scd_server.api.bodies import stream_name
from scd_server.api.convoys import Convoys
from scd_server.api.workers import Workers
from scd_server.store.records import StreamRow
from scd_server.streams.live import to_json
from scd_server.streams.service import StreamService

Result = TypeVar("Result")
Name = Annotated[str, Path(description="Any text, percent-encoded", openapi_examples={"robot": {"value": "robot-7"}})]


def stream_routes(service: StreamService) -> APIRouter:
    refusals: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": schemas.Refusal, "description": "Refused; nothing changed"},
        503: {"model": schemas.Refusal, "description": "The database failed; send the same request again"},
    }
    router = APIRouter(prefix="/v1", responses=refusals, generate_unique_id_function=lambda route: route.name)
    incoming, workers = bodies.Bodies(), Workers()
    convoys = Convoys(service, workers)

    def with_body(request: Request, work: Callable[[bytes], Result]) -> Awaitable[Result]:
        return incoming.handle(request, lambda body: workers.run(partial(work, body)))

    @router.post("/streams/{name}/steps", response_model=Report, openapi_extra=schemas.STEPS_BODY)
    async def append_steps(name: Name, request: Request) -> Response:
        """Append a batch, whole or not at all, and report on it. The stream is created if need be."""
        name = stream_name(name)
        reply = await incoming.handle(request, partial(convoys.append, name))
        return Response(reply, media_type="application/json")

    @router.put(
        "/streams/{name}",
        response_model=schemas.Stream,
        responses={201: {"model": schemas.Stream, "description": "Created"}},
        openapi_extra=schemas.SETTINGS_BODY,
    )
    async def create_stream(name: Name, request: Request) -> Response:
        """Create a stream. If it exists, every setting given must equal its own."""
        name = stream_name(name)
        row, created = await with_body(request, lambda body: service.create(name, bodies.given_settings(body)))
        return _json(_described(row), 201 if created else 200)

    @router.get("/streams/{name}", response_model=schemas.Stream)
    async def get_stream(name: Name) -> Response:
        """A stream's settings, and where it stands."""
        return _json(_described(await workers.run(lambda: service.find(stream_name(name)))))

    @router.delete("/streams/{name}", status_code=204)
    async def delete_stream(name: Name) -> None:
        """Delete a stream with all its steps and events."""
        name = stream_name(name)
        await workers.run(lambda: service.delete(name), name)

    @router.get("/streams", response_model=schemas.StreamPage)
    async def list_streams(paging: Annotated[schemas.StreamPaging, Query()]) -> Response:
        """Streams in order of name. `next` is the following page's `after`, or null."""
        after = bodies.checked_text("after", paging.after)
        rows, following = await workers.run(lambda: service.page(after, paging.limit))
        return _json({"streams": [_described(row) for row in rows], "next": following})

    @router.get("/streams/{name}/events", response_model=schemas.EventPage)
    async def list_events(name: Name, paging: Annotated[schemas.EventPaging, Query()]) -> Response:
        """Events, oldest first. `next` is the following page's `after`, or null."""
        events, following = await workers.run(lambda: service.events(stream_name(name), paging.after, paging.limit))
        return _json({"events": [msgspec.Raw(event) for event in events], "next": following})

    @router.get("/streams/{name}/contexts", response_model=schemas.Contexts)
    async def list_contexts(name: Name) -> Response:
        """The stored contexts."""
        name = stream_name(name)
        return _json({"contexts": await workers.run(lambda: service.inspect(name, Detector.contexts), name)})

    @router.get("/streams/{name}/scores", response_model=ScoreCurve)
    async def get_scores(name: Name) -> Response:
        """The change score, thinned for plotting. The alarm level is 1."""
        name = stream_name(name)
        return _json(await workers.run(lambda: service.inspect(name, Detector.scores), name))

    @router.post("/detect", response_model=Report, openapi_extra=schemas.DETECT_BODY)
    async def detect(request: Request) -> Response:
        """Report on a whole sequence. Nothing is stored."""

        def judge(body: bytes) -> Response:
            batch, settings = bodies.sequence(body)
            return _json(Detector.from_settings(settings).feed(batch))

        return await with_body(request, judge)

    return router


def _described(row: StreamRow) -> dict[str, Any]:
    return {
        "name": row.name,
        "id": row.id,
        "steps": row.steps,
        "events": row.events,
        "trimmed": row.trimmed,
        **msgspec.json.decode(row.summary),
        "created_at": datetime.fromtimestamp(row.created_at, UTC),
        "updated_at": datetime.fromtimestamp(row.updated_at, UTC),
    }


def _json(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")
