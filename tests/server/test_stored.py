"""Databases that earlier versions wrote. Nothing here asks that the detector still judge as they did."""

import lzma
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

from scd_server.streams.replay import stored_batches
from tests.programs import bound_by_permissions
from tests.server.support import Replica

FOLDER = Path(__file__).parent / "stored"


def unzipped(name):
    return lzma.decompress((FOLDER / name).read_bytes())


def in_feed(replica, name):
    return [msgspec.json.decode(row.data) for row in replica.feed()[0] if row.stream == name]


def test_an_old_backup_on_read_only_storage_restores(db, tmp_path):
    (shelf := tmp_path / "shelf").mkdir()
    (backup := shelf / "backup.db").write_bytes(unzipped("v1.sqlite.xz"))
    backup.chmod(0o444)
    shelf.chmod(0o555)
    scd = [sys.executable, "-c", "from scd_client.cli import main; main()"]

    subprocess.run(bound_by_permissions(*scd, "backup", db, "--db", backup), check=True)

    with Replica(db) as replica:
        for name, stream in msgspec.json.decode(unzipped("v1.json.xz")).items():
            assert replica.all_events(name) == stream["events"]
            assert in_feed(replica, name) == stream["events"]
            assert replica.send(name, **stream["last_batch"]) == stream["last_reply"]


@pytest.mark.parametrize("snapshots", ["kept", "discarded"])
@pytest.mark.parametrize("version", ["v1", "v2", "v3", "v4"])
def test_a_stored_database_opens_whole_and_carries_on(tmp_path, version, snapshots):
    (db := tmp_path / "scd.db").write_bytes(unzipped(f"{version}.sqlite.xz"))
    streams = msgspec.json.decode(unzipped(f"{version}.json.xz"))
    with Replica(str(db)) as replica:
        assert replica.sql("SELECT steps FROM snapshots")
        if snapshots == "discarded":
            replica.sql("DELETE FROM snapshots")

        assert replica.service.create("empty", {"false_alarm_every": 1000})[0].steps == 0
        assert {row.name for row in replica.service.page("", 100)[0]} == {*streams, "empty"}
        for name, stream in streams.items():
            row, events = replica.service.find(name), stream["events"]
            assert events
            assert (row.steps, bool(row.trimmed)) == (stream["steps"], "trimmed" in name)
            assert (
                sum(map(len, stored_batches(replica.store, row.id, row.trimmed, row.steps))) == row.steps - row.trimmed
            )
            assert replica.all_events(name) == events
            if "positions" in stream:  # readers keep them
                assert [row.position for row in replica.feed()[0] if row.stream == name] == stream["positions"]
            assert replica.send(name, **stream["last_batch"]) == stream["last_reply"]
            contexts = [(info.id, info.active) for info in replica.contexts(name)]
            assert contexts == [(info["id"], info["active"]) for info in stream["contexts"]]

            later = [event for batch in stream["next_batches"] for event in replica.send(name, **batch)["events"]]

            assert later, f"{name} should still notice a glaring change"
            assert later[0]["id"] == len(events) + 1
            assert replica.all_events(name) == in_feed(replica, name) == events + later
