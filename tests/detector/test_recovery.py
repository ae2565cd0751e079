"""Saved detectors and stored streams come back whole, also in a version that cannot read their exact state."""

import copy
import pickle
import subprocess
import sys
import zipfile
from contextlib import suppress
from dataclasses import replace
from itertools import product

import pytest

from scd import Detector, InvalidInput, Settings
from scd.saving import archive
from scd.saving.recovery import recover
from scd.steps import Batch
from tests.detector.streams import KINDS, last_words, length_of, part, stream_of


def become_another_version(monkeypatch):
    monkeypatch.setattr(archive, "code_version", lambda: "another")


def stored(kind):
    """A detector that has seen all but the stream's return, its batches, and the steps that remain."""
    options, columns = stream_of(kind)
    stop = Detector(**options).update_many(**columns).events[-1].changed_at
    batches = {start: Batch.parse(part(columns, start, min(stop, start + 500))) for start in range(0, stop, 500)}
    detector = Detector(**options)
    for batch in batches.values():
        detector.feed(batch)
    return detector, lambda first: [batch for start, batch in batches.items() if start >= first], part(columns, stop)


def assert_carries_on(restored, original, rest):
    assert (restored.steps, restored.context, restored.settings) == (
        original.steps,
        original.context,
        original.settings,
    )
    assert restored.events() == original.events()
    assert [info.id for info in restored.contexts()] == [info.id for info in original.contexts()]
    events = restored.update_many(**rest).events
    assert last_words(events) == [("known_context", 0)]
    assert events[0].id == len(original.events()) + 1
    assert original.steps <= events[0].at < original.steps + length_of(rest)


@pytest.mark.parametrize("kind", KINDS)
def test_another_version_rebuilds_a_saved_detector_and_knows_its_contexts(kind, tmp_path, monkeypatch):
    original, _, rest = stored(kind)
    original.save(tmp_path / "detector.scd")
    become_another_version(monkeypatch)
    loaded = Detector.load(tmp_path / "detector.scd")
    assert loaded.rebuilt
    assert loaded.scores() == original.scores()
    assert_carries_on(Detector.from_bytes(loaded.to_bytes()), original, rest)


@pytest.mark.parametrize("snapshot", [None, b"damaged"])
def test_a_stream_replays_exactly_without_a_usable_snapshot(snapshot):
    original, batches_from, rest = stored("transitions")
    restored = recover(Settings(), original.events(), batches_from, snapshot)
    assert not restored.rebuilt
    assert restored.report() == original.report()
    assert_carries_on(restored, original, rest)


def test_a_replay_obeys_stored_events_that_this_version_would_not_give():
    original, batches_from, _ = stored("symbols")
    events = [replace(event, context=7, at=event.at + 50) for event in original.events()]
    restored = recover(Settings(), events, batches_from)
    assert restored.rebuilt
    assert (restored.events(), restored.context, restored.steps) == (events, 7, original.steps)
    assert last_words(restored.update_many([0, 0, 1, 1] * 100).events) == [("new_context", 8)]


def test_a_trimmed_stream_is_rebuilt_from_its_base_and_the_steps_after_it(monkeypatch):
    original, batches_from, rest = stored("transitions")
    early = Detector()
    for batch in batches_from(0)[:4]:
        early.feed(batch)
    base = early.to_bytes()
    become_another_version(monkeypatch)
    restored = recover(Settings(), original.events(), lambda first: batches_from(max(first, 2000)), base=base)
    assert_carries_on(restored, original, rest)


def test_a_detector_without_steps_keeps_its_settings():
    assert Detector.from_bytes(Detector(false_alarm_every=1000).to_bytes()).settings.false_alarm_every == 1000


def test_a_saved_file_holds_no_pickle_and_a_damaged_one_is_named(tmp_path):
    stored("words")[0].save(path := tmp_path / "detector.scd")
    assert {name.rsplit(".")[-1] for name in zipfile.ZipFile(path).namelist()} == {"json", "npy"}
    with pytest.raises(InvalidInput, match="not a saved detector"):
        Detector.from_bytes(path.read_bytes()[:-40])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda detector: pickle.loads(pickle.dumps(detector))])
def test_a_copy_goes_on_alike_and_by_itself(duplicate):
    original, _, rest = stored("transitions")
    assert duplicate(original).update_many(**rest) == original.update_many(**rest)


def test_saving_again_keeps_a_file_private(tmp_path):
    (path := tmp_path / "detector.scd").touch(0o600)
    Detector().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_any_flipped_bit_is_harmless_or_named():
    data = Detector(false_alarm_every=1000).to_bytes()
    for place, bit in product(range(len(data)), range(8)):
        damaged = bytearray(data)
        damaged[place] ^= 1 << bit
        with suppress(InvalidInput):
            assert Detector.from_bytes(bytes(damaged)).settings.false_alarm_every == 1000


def test_a_newer_format_is_refused(monkeypatch):
    monkeypatch.setattr(archive, "FORMAT", archive.FORMAT + 1)
    data = Detector().to_bytes()
    monkeypatch.undo()
    with pytest.raises(InvalidInput, match="newer SCD"):
        Detector.from_bytes(data)


def test_a_detector_loaded_in_a_fresh_process_judges_its_next_change(tmp_path):
    detector, file = Detector(), tmp_path / "saved"
    detector.update_many([0, 1, 2, 3] * 500)
    file.write_bytes(detector.to_bytes())
    code = (
        "import pathlib, sys, scd;"
        "print(scd.Detector.from_bytes(pathlib.Path(sys.argv[1]).read_bytes()).update_many([3, 2, 1, 0] * 50).verdict)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, file], text=True).strip() == "new_context"
