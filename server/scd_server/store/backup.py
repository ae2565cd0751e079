"""Copies a database as it stood at one moment, while servers go on writing to it."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlalchemy import Connection, MetaData, Table, delete, func, insert, select

from scd.errors import ScdError
from scd_server.store.backends import sqlite_path
from scd_server.store.database import Database
from scd_server.store.schema import metadata, streams
from scd_server.store.versions import migrate, revision_of

_CHUNK_ROWS, _CHUNK_BYTES = 2_000, 8 * 2**20


def back_up(source: str, destination: str) -> int:
    """Copy into a new SQLite file or an empty PostgreSQL database, whole or not at all. Gives the number of streams."""
    with Database(source, read_only=True) as origin:
        if (path := sqlite_path(destination)) is None:
            return _copy(origin, destination)
        # SQLite would apply a log left by an earlier database to the new one.
        for taken in (path, Path(f"{path}-wal")):
            if taken.exists():
                raise ScdError(f"{taken} exists, and a backup overwrites nothing")
        try:
            with TemporaryDirectory(dir=path.parent, prefix=f"{path.name}.partial-") as folder:
                copied = _copy(origin, str(draft := Path(folder, path.name)))
                draft.rename(path)
            _sync_folder(path.parent)
        except OSError as error:
            raise ScdError(f"cannot write {path}: {error.strerror}") from None
        return copied


def _copy(origin: Database, destination: str) -> int:
    """The copy has the origin's schema, and a server migrates it as it would the origin."""
    with origin.read_at_one_moment() as reader, Database(destination, create=True) as copy, copy.write() as writer:
        if (revision := revision_of(origin, reader)) is None:
            raise ScdError(f"{origin.backend.label} holds no SCD data")
        migrate(copy, writer, revision)
        if writer.execute(select(streams.c.id).limit(1)).first():
            raise ScdError(f"{copy.backend.label} holds streams, and a backup overwrites nothing")
        (ours := MetaData()).reflect(writer, only=lambda name, _: name in metadata.tables)
        for table in ours.sorted_tables:
            writer.execute(delete(table))  # a migration may have put a first row there
            _copy_rows(table, reader, writer)
        return writer.execute(select(func.count(streams.c.name))).scalar_one()


def _copy_rows(table: Table, reader: Connection, writer: Connection) -> None:
    chunk, size = [], 0
    for row in reader.execute(select(table).execution_options(yield_per=16)).mappings():
        chunk.append(dict(row))
        size += len(row.get("data", b""))
        if len(chunk) == _CHUNK_ROWS or size >= _CHUNK_BYTES:
            writer.execute(insert(table), chunk)
            chunk, size = [], 0
    if chunk:
        writer.execute(insert(table), chunk)


def _sync_folder(folder: Path) -> None:
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
