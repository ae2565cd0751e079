"""The /v1 routes."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from typing import Annotated, Any
from urllib.parse import unquote

import msgspec
from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute

from scd import InvalidInput, Report, ScoreCurve
from scd.detector import Detector
from scd_server.api import bodies, schemas
from scd_server.store.feed import FeedRow
from scd_server.store.records import StreamRow
from scd_server.streams.live import Submission, to_json
from scd_server.streams.service import StreamService
from scd_server.streams.trace import Trace

_ABOUT_NAME: dict[str, Any] = {"description": "Any text, percent-encoded", "examples": ["robot-7"]}
_NAME_IN_PATH = {
    "parameters": [{"name": "name", "in": "path", "required": True, "schema": {"type": "string", **_ABOUT_NAME}}]
}
Name = Annotated[str, Path(**_ABOUT_NAME)]
Identity = Annotated[schemas.Identity, Query()]

_MOVES = {"states": [4, 5], "actions": ["right", "right"], "next_states": [5, 5], "rewards": [-1, -1]}
_STEPS = {"Transitions": _MOVES, "The end of an episode": _MOVES | {"terminated": [False, True]}}
_SETTINGS = {"The default rate of false alarms": {"false_alarm_every": 100_000}}
_SEQUENCES = {
    "A cycle that reverses": {"actions": [0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 25},
    "Transitions": _MOVES,
    "A sensor with two channels": {"states": [[0.1, 20.5], [0.3, 20.4]], "false_alarm_every": 1_000_000},
    "A table with times and a gap": {
        "states": {"pressure": [50.1, None], "valve": ["open", "shut"]},
        "times": ["2026-03-02T08:15:00+01:00", "2026-03-02T08:16:00+01:00"],
    },
}


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Any]:
        """Resolving no parameters at all would still take FastAPI a sixth of a small batch's time."""
        has_none = list(signature(self.endpoint).parameters) == ["request"] and not self.dependencies
        return self.endpoint if has_none else super().get_route_handler()


def stream_routes(service: StreamService, is_stopping: Callable[[], bool]) -> APIRouter:
    """A name may span segments, as some proxies decode %2F, so the routes with more after it come first."""
    router = APIRouter(
        prefix="/v1",
        route_class=_Route,
        generate_unique_id_function=lambda route: route.name,
        responses={
            "4XX": {"model": schemas.Refusal, "description": "Refused; nothing changed"},
            503: {"model": schemas.Refusal, "description": "Out of service for now; send the same request again"},
        },
    )

    @router.post(
        "/streams/{name:path}/steps",
        response_model=Report,
        openapi_extra=bodies.documented(schemas.Steps, _STEPS) | _NAME_IN_PATH,
    )
    async def append_steps(request: Request) -> Response:
        """Append a batch, whole or not at all, and report on it. The stream is created if need be."""
        name = _decoded(request.path_params["name"])
        with service.share() as share:
            parse = await bodies.read(request, share, schemas.Steps, _submission)
            return Response(await service.append(name, parse, share), media_type="application/json")

    @router.get("/streams/{name:path}/events", response_model=schemas.EventPage)
    def list_events(name: Name, query: Annotated[schemas.EventPaging, Query()]) -> Response:
        """Events, oldest first. `next` is the following page's `after`, or null."""
        events, following = service.events(_decoded(name), query.after, query.limit, query.stream_id)
        return _json({"events": [msgspec.Raw(event) for event in events], "next": following})

    @router.get("/streams/{name:path}/contexts", response_model=schemas.Contexts)
    async def list_contexts(name: Name, query: Identity) -> Response:
        """The stored contexts."""
        return _json({"contexts": await service.inspect(_decoded(name), Detector.contexts, query.stream_id)})

    @router.get("/streams/{name:path}/scores", response_model=ScoreCurve)
    async def get_scores(name: Name, query: Annotated[schemas.Range, Query()]) -> Response:
        """The change score, thinned for plotting. The alarm level is 1."""
        scores = partial(Detector.scores, start=query.start, stop=query.stop)
        return _json(await service.inspect(_decoded(name), scores, query.stream_id))

    @router.get("/streams/{name:path}/trace", response_model=Trace)
    async def get_trace(name: Name, query: Annotated[schemas.TraceRange, Query()]) -> Response:
        """The stored steps, summed up in bins for plotting. If the reply's `stop` falls short, ask again from there."""
        bins = query.start, query.stop, query.stride
        return _json(await service.trace(_decoded(name), *bins, query.channel, query.stream_id))

    @router.put(
        "/streams/{name:path}",
        responses={201: {"model": schemas.Stream, "description": "Created"}},
        openapi_extra=bodies.documented(schemas.GivenSettings, _SETTINGS, required=False),
    )
    async def create_stream(name: Name, request: Request, response: Response) -> schemas.Stream:
        """Create a stream. If it exists, every setting given must equal its own."""
        name = _decoded(name)
        with service.share() as share:
            parse = await bodies.read(request, share, schemas.GivenSettings, lambda body: body.settings(), b"{}")
        row, created = await run_in_threadpool(service.create, name, parse())
        response.status_code = 201 if created else 200
        return _described(row)

    @router.get("/streams/{name:path}")
    def get_stream(name: Name, query: Identity) -> schemas.Stream:
        """A stream's settings, and where it stands."""
        return _described(service.find(_decoded(name), query.stream_id))

    @router.delete("/streams/{name:path}", status_code=204)
    async def delete_stream(name: Name) -> None:
        """Delete a stream with all its steps and events."""
        await service.delete(_decoded(name))

    @router.get("/streams")
    def list_streams(query: Annotated[schemas.StreamPaging, Query()]) -> schemas.StreamPage:
        """Streams. `next` is the following page's `after`, or null."""
        rows, following = service.page(query.after, query.limit, query.order, query.search)
        return schemas.StreamPage(streams=[_described(row) for row in rows], next=following)

    @router.get("/events", response_model=schemas.FeedPage)
    async def follow_events(request: Request, query: Annotated[schemas.FeedPaging, Query()]) -> Response:
        """The events of all streams, oldest first. A reader that passes each `next` as `after` gets each once."""

        async def is_over() -> bool:
            return is_stopping() or await request.is_disconnected()

        rows, following = await service.feed.read(query.after, query.limit, query.wait, is_over)
        return _json({"events": [_with_stream(row) for row in rows], "next": following})

    @router.post("/detect", response_model=Report, openapi_extra=bodies.documented(schemas.Sequence, _SEQUENCES))
    async def detect(request: Request) -> Response:
        """Report on a whole sequence. Nothing is stored."""
        with service.share() as share:
            parse = await bodies.read(request, share, schemas.Sequence, lambda body: (body.batch(), body.settings()))
            return _json(await service.detect(parse, share))

    return router


def _decoded(name: str) -> str:
    """%1F, which no name may hold, stands for a slash. Proxies leave it be, while they may take %2F for structure."""
    name = schemas.checked_text(unquote(name, errors="surrogateescape").replace("\x1f", "/"), "name")
    if name in ("", ".", ".."):
        raise InvalidInput('must not be empty, "." or "..", which URLs cannot carry', "name")
    return name


def _submission(steps: schemas.Steps) -> Submission:
    return Submission.of(steps.batch(), steps.offset, steps.writer or "", steps.stream_id)


def _described(row: StreamRow) -> schemas.Stream:
    stored: dict[str, Any] = row._asdict() | {"last_change_at": row.last_change_at or None}
    return schemas.Stream(**stored, **msgspec.json.decode(row.summary))


def _with_stream(row: FeedRow) -> dict[str, Any]:
    event = msgspec.json.decode(row.data, type=dict[str, msgspec.Raw])
    return {"stream": row.stream, "stream_id": row.stream_id, "position": row.position, **event}


def _json(value: object) -> Response:
    """The detector's own records go out as they are stored and as Python gives them, unchecked."""
    return Response(to_json(value), media_type="application/json")
