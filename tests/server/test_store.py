"""Schema versions, backup and trim."""

import sqlite3
from contextlib import closing
from itertools import pairwise
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from typer.testing import CliRunner

from scd import Detector, ScdError
from scd_client.cli import app
from scd_server.errors import OffsetConflict
from scd_server.process import free_port
from scd_server.store import migrations, records, schema
from tests.client.streams import embedded, part, plant
from tests.server.support import ACTIONS, Replica, embedded_events


def scd(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).output


def test_the_migrations_make_the_schema(db):
    scripts = ScriptDirectory(str(Path(migrations.__file__).parent))

    assert tuple(script.revision for script in scripts.walk_revisions())[::-1] == schema.REVISIONS
    with Replica(db) as replica, replica.database.read() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, schema.metadata) == []


def test_ids_differ_between_databases(tmp_path):
    with Replica(str(tmp_path / "one.db")) as one, Replica(str(tmp_path / "other.db")) as other:
        assert one.service.create("s", {})[0].id != other.service.create("s", {})[0].id


def trace_sqlite(monkeypatch, before_each_statement):
    def traced(*arguments, connect=sqlite3.connect, **options):
        (connection := connect(*arguments, **options)).set_trace_callback(before_each_statement)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)


def test_sqlite_checkpoints_only_while_nobody_can_commit(tmp_path, monkeypatch):
    file, connect, attempts = tmp_path / "scd.db", sqlite3.connect, []

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            with closing(connect(file, timeout=0)) as rival:
                try:
                    attempts.append(rival.execute("BEGIN IMMEDIATE"))
                except sqlite3.OperationalError as error:
                    attempts.append(str(error))

    trace_sqlite(monkeypatch, try_to_write)
    with Replica(str(file)) as replica:
        assert replica.sql("PRAGMA wal_autocheckpoint") == [(0,)]
        replica.sql("CREATE TABLE filler (data)")
        for _ in range(20):
            replica.sql(f"INSERT INTO filler VALUES (zeroblob({2**20}))")

        assert set(attempts) == {"database is locked"}
        assert Path(f"{file}-wal").stat().st_size < 6 * 2**20


def test_no_statement_needs_the_returning_of_sqlite_3_35(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 34, 0))  # which SQLAlchemy goes by
    trace_sqlite(monkeypatch, (seen := []).append)
    with Replica(str(tmp_path / "scd.db")) as replica:
        replica.send_actions("s", stop=900)
        replica.delete("s")

    assert seen
    assert [statement for statement in seen if "RETURNING" in statement] == []


def test_too_old_a_sqlite_is_refused_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 22, 0))

    with pytest.raises(ScdError, match=r"3\.24 or later"):
        Replica(str(tmp_path / "scd.db"))


def test_sqlite_syncs_every_commit_and_keeps_its_file_private(tmp_path):
    with Replica(str(tmp_path / "scd.db")) as replica, replica.database.write() as connection:
        pragmas = [connection.exec_driver_sql(f"PRAGMA {name}").scalar() for name in ("journal_mode", "synchronous")]

    assert pragmas == ["wal", 2]
    assert (tmp_path / "scd.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("CREATE TABLE scd_version (version_num); INSERT INTO scd_version VALUES ('9999')", "newer version"),
        ("CREATE TABLE events (what)", "not SCD's"),
    ],
)
def test_a_newer_or_foreign_database_is_refused_untouched(tmp_path, script, message):
    file = tmp_path / "other.db"
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript(script)
    before = file.read_bytes()

    with pytest.raises(ScdError, match=message):
        Replica(str(file))
    assert file.read_bytes() == before


@pytest.mark.parametrize(
    "target",
    [
        "postgresql://scd:hunter2@127.0.0.1:{port}/scd",
        "postgresql://scd@127.0.0.1:{port}/scd?password=hunter2",
        "postgresql://scd:at@hunter2@127.0.0.1:{port}/scd",
        "postgresql://scd:hunter2",
        "postgresql://127.0.0.1:hunter2/more@127.0.0.1:{port}/scd",
        "postgresql://scd:hunter2%@127.0.0.1:{port}/scd",
        "mysql://scd:hunter2@127.0.0.1:{port}/scd",
        "host=127.0.0.1 password=hunter2",
    ],
)
def test_a_database_that_cannot_be_opened_is_one_line_without_its_password(target):
    with pytest.raises(ScdError) as raised:
        Replica(target.format(port=free_port()))

    assert "hunter2" not in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_backup_of_a_live_database_restores_and_carries_on(db, tmp_path, request):
    file = tmp_path / "backup.db"
    restored = request.getfixturevalue("postgres").new_database() if "://" in db else str(tmp_path / "restored.db")
    with Replica(db) as replica:
        replies = replica.send_actions("s", stop=1800)
        scd("trim", "--keep", 900, "--db", db)
        assert scd("backup", file, "--db", db) == "Streams copied: 1\n"
        replica.delete("s")
    assert file.read_bytes()[18] == 1, "SQLite cannot read a file in WAL mode from read-only storage"
    scd("backup", restored, "--db", file)

    with Replica(restored) as replica:
        assert replica.send_actions("s", 1500)[0] == replies[-1]
        assert replica.all_events("s") == embedded_events()
        assert replica.send("new", actions=[1])["steps"] == 1
    with pytest.raises(ScdError, match="overwrites nothing"):
        scd("backup", restored, "--db", file)


@pytest.mark.parametrize("command", [["backup", "copy.db"], ["trim", "--keep", 1]])
def test_a_mistyped_database_is_not_created(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)

    with pytest.raises(ScdError, match="No such file"):
        scd(*command, "--db", "mistyped.db")
    assert list(tmp_path.iterdir()) == []


def test_a_trimmed_stream_keeps_its_history_and_its_verdicts(db, monkeypatch):
    monkeypatch.setattr(records, "_PAGE_ROWS", 2)
    with Replica(db) as running, Replica(db) as later:
        replies = running.send_actions("s", stop=2100)
        running.send_actions("other", stop=600)

        assert "dropped 900 steps" in scd("trim", "--keep", 1000, "--stream", "s", "--db", db)
        assert running.sql("SELECT count(*) FROM batches") == [(4 + 2,)]
        with pytest.raises(OffsetConflict, match="trimmed"):
            running.send_actions("s", 600, 900)
        assert "Steps dropped: 1,200" in scd("trim", "--keep", 0, "--db", db)
        assert running.send_actions("s", 1800, 2100) == replies[-1:]

        running.sql("DELETE FROM snapshots")
        later.send_actions("s", 2100, 2700)
        running.send_actions("s", 2700)
        assert running.all_events("s") == embedded_events()
        detector = Detector()
        detector.update_many(actions=ACTIONS)
        assert later.contexts("s") == detector.contexts()


def test_a_damaged_base_is_not_blamed_on_the_sender(tmp_path):
    with Replica(db := str(tmp_path / "scd.db")) as first, Replica(db) as second:
        first.send_actions("s", stop=900)
        scd("trim", "--keep", 0, "--db", db)
        first.sql("UPDATE bases SET data = substr(data, 1, 100)")

        with pytest.raises(ScdError, match="cannot be loaded") as raised:
            second.send_actions("s", 900, 1200)
        assert raised.type is ScdError


def test_trim_finishes_a_delete_that_was_cut_short(db):
    with Replica(db) as replica:
        replica.send_actions("s", stop=900)
        replica.sql("UPDATE streams SET name = NULL")
        assert replica.service.page("", 10) == ([], None)

        scd("trim", "--keep", 10**9, "--db", db)

        assert replica.sql("SELECT * FROM batches") == replica.sql("SELECT * FROM streams") == []


@pytest.mark.parametrize("keep", [1000, 200])
def test_a_table_goes_on_whole_after_a_trim_and_a_backup(db, tmp_path, keep):
    table = plant()
    with Replica(db) as replica:
        for start, stop in pairwise([0, 2, 300, 595, 601]):
            replica.send("s", start, **part(table, start, stop))
    scd("trim", "--keep", keep, "--db", db)
    scd("backup", copy := tmp_path / "copy.db", "--db", db)

    with Replica(str(copy)) as replica:
        replica.send("s", 601, **part(table, 601, None))

        assert replica.service.find("s").trimmed == (300 if keep == 200 else 0)
        assert replica.all_events("s") == embedded(**table).to_dict()["events"]
        assert replica.all_events("s")[-1]["changed_time"] == table["times"][600]
