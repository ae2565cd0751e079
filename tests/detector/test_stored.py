"""Detectors that earlier versions saved know their contexts again."""

import zipfile

import msgspec
import pytest

from scd import Detector
from scd.saving import archive
from tests.detector.stored.make import FOLDER, KINDS, large_world
from tests.detector.streams import last_words


@pytest.fixture(params=["format1", "format2"])
def read(request, monkeypatch):
    monkeypatch.setattr(archive, "code_version", lambda: "later")
    with zipfile.ZipFile(FOLDER / f"{request.param}.zip") as files:
        yield files.read


@pytest.mark.parametrize("kind", KINDS)
def test_a_stored_detector_keeps_its_events_and_knows_a_return(read, kind):
    detector, story = Detector.from_bytes(read(f"{kind}.scd")), msgspec.json.decode(read(f"{kind}.json"))
    assert detector.rebuilt
    assert [(event.id, event.at, event.context) for event in detector.events()] == [
        (event["id"], event["at"], event["context"]) for event in story["events"]
    ]
    assert last_words(detector.update_many(**story["next"]).events) == [("known_context", 0)]


def test_a_large_world_knows_every_context_again_without_a_false_event(read):
    detector = Detector.from_bytes(read("large.scd"))
    assert [info.id for info in detector.contexts()] == [0, 1, 2]
    assert not detector.update_many(**large_world([2], laps=3))
    events = detector.update_many(**large_world([0, 1, 2], laps=3)).events
    assert last_words(events) == [("known_context", context) for context in (0, 1, 2)]
