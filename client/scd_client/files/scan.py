"""Reads a source, and hands each of its streams to a watch."""

import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from tempfile import SpooledTemporaryFile

import pyarrow as pa

from scd.errors import ScdError
from scd_client.files.options import Reading
from scd_client.files.rows import Reader
from scd_client.files.source import BLOCK_BYTES, Source
from scd_client.files.survey import Survey
from scd_client.files.watch import Watch

_MAX_GROUPS = 1_000
_DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException)


class Scan:
    """Plans go by the rows so far. If later rows upset one, the source is read again."""

    def __init__(self, source: Source, reading: Reading, is_kept: bool = False) -> None:
        """`is_kept` says that the steps go to a stream which outlives the scan."""
        self.reader, self._source, self._is_kept = Reader(source, reading), source, is_kept
        self.watches: dict[str | None, Watch] = {}
        self._surveys: dict[str | None, Survey] = {}

    def run(self, equip: Callable[[Watch], None]) -> Iterator[Watch]:
        """Each watch that has taken rows. `equip` gives one its detector, once it has a plan."""
        try:
            yield from self._read(equip)
            while any(watch.is_upset for watch in self.watches.values()):
                if self._source.is_live:
                    if self._is_kept or not self._source.can_restart:
                        raise ScdError("holds measurements, but began as symbols; give --kind continuous")
                    self.reader.reading, self._surveys = replace(self.reader.reading, kind="continuous"), {}
                yield from self._read(equip)
        except (ScdError, UnicodeError, *_DAMAGE) as error:
            if isinstance(error, ScdError) and type(error) is not ScdError:  # the server's, and no fault of the file
                raise
            cause = getattr(error, "strerror", None) or str(error).partition("\n")[0]
            if isinstance(error, UnicodeError):
                cause = f"is not {self._source.encoding} text; give its --encoding, such as cp1252 or utf-16"
            raise ScdError(f"{self._source.name}: {cause.replace('utf-8-sig', 'utf-8')}") from None

    def _read(self, equip: Callable[[Watch], None]) -> Iterator[Watch]:
        self.watches = {}
        with SpooledTemporaryFile(BLOCK_BYTES) as spool:
            for group, rows in self.reader:
                if group not in self.watches:
                    if len(self.watches) == _MAX_GROUPS:
                        raise ScdError(f"has over {_MAX_GROUPS:,} values for --by")
                    survey = self._surveys.setdefault(group, Survey(self.reader, self._is_kept or self._source.is_live))
                    self.watches[group] = Watch(group, survey, spool, equip)
                (watch := self.watches[group]).take(rows)
                if watch.is_upset and self._source.is_live:
                    return
                yield watch
            if not self.watches:
                raise ScdError("holds no steps")
            for watch in self.watches.values():
                watch.finish()
                yield watch
