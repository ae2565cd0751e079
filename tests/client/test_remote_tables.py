"""Tables and times give the same events on a server as embedded."""

import asyncio
import json
import uuid
from datetime import datetime
from functools import partial

import httpx
import pytest

from scd import Detector, InvalidInput
from scd_client import AsyncClient
from scd_client.remote import protocol
from tests.client.streams import embedded, part, plant

PLANT = plant()


def test_a_json_object_of_columns_gives_events_with_names_and_times(server_url):
    events = httpx.post(f"{server_url}/v1/detect", json=PLANT, timeout=120, trust_env=False).json()["events"]

    assert events == embedded(**PLANT).to_dict()["events"]
    assert events[-1]["changed_time"] == "2026-03-02T08:16:00+01:00"
    assert events[-1]["region"][0]["outputs"] == ["Pressure"]


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_data_frame_sent_in_pieces(client, library, monkeypatch):
    monkeypatch.setattr(protocol, "_PIECE_STEPS", 250)
    frame = pytest.importorskip(library).DataFrame
    times = frame({"at": [datetime.fromisoformat(time) for time in PLANT["times"]]})["at"]
    columns = {"states": frame(PLANT["states"]), "times": times}
    stream, local = client.stream(uuid.uuid4().hex), Detector()

    async def awaited():
        async with AsyncClient(client.url) as other:
            return [await other.stream(uuid.uuid4().hex).update_many(**columns), await other.detect(**columns)]

    reports = [stream.update_many(**columns), client.detect(**columns), *asyncio.run(awaited())]

    assert reports == [local.update_many(**columns)] * 4
    assert [event.at for event in local.events()] == [event.at for event in embedded(**PLANT).events]
    assert stream.layout == client.stream(stream.name).layout == local.layout
    assert stream.scores(590, 620) == local.scores(590, 620)


def test_a_data_frames_own_json_is_a_table(server_url):
    frame = pytest.importorskip("pandas").DataFrame(PLANT["states"])
    post = partial(httpx.post, headers={"Content-Type": "application/json"}, timeout=120, trust_env=False)

    for table in (frame.to_json(orient="records"), json.dumps(frame.to_dict("list"))):  # gaps as null, and as NaN
        reply = post(f"{server_url}/v1/detect", content=f'{{"states": {table}}}')
        assert reply.json()["events"] == embedded(states=frame).to_dict()["events"]


def test_single_steps_by_name_in_any_order(client, server_url):
    def step(at):
        state = {name: column[at] for name, column in reversed(PLANT["states"].items()) if column[at] is not None}
        return {"state": state, "time": PLANT["times"][at]}

    async def send(name, steps):
        async with AsyncClient(server_url) as other:
            stream = await other.stream(name)
            for at in steps:
                await stream.update(**step(at))

    stream = client.stream(uuid.uuid4().hex)
    stream.update_many(**part(PLANT, 0, 2))
    stream.update_many(**part(PLANT, 2, 595))
    for at in range(595, 601):
        stream.update(**step(at))
    asyncio.run(send(stream.name, range(601, 640)))

    assert stream.events() == embedded(**part(PLANT, 0, 640)).events


@pytest.mark.parametrize(
    "columns",
    [
        {"states": {"Pressure": [1, "high"]}},
        {"states": {"Valve": [None, 3]}},
        {"states": {"Heat": [1]}},
        {"states": {"Flow": [1]}, "times": ["noon"]},
    ],
)
def test_a_refusal_reads_the_same_embedded_remote_and_over_http(client, columns):
    stream, local, messages = client.stream(uuid.uuid4().hex), Detector(), []
    for detector in (stream, local):
        detector.update_many(**part(PLANT, 0, 10))
        with pytest.raises(InvalidInput) as refusal:
            detector.update_many(**columns)
        messages.append(str(refusal.value))
    reply = httpx.post(f"{client.url}/v1/streams/{stream.name}/steps", json=columns, trust_env=False)

    assert messages == [reply.json()["error"]["message"]] * 2
