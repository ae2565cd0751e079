"""A file or standard input, read in blocks."""

import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from scd.errors import ScdError

BLOCK_BYTES = 2**20
MAX_LINE = 2**22

_REPLAY_BYTES = 2**24
_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


class Source:
    def __init__(self, path: Path | None, encoding: str = "utf-8") -> None:
        """With no path, it is standard input."""
        self.path, self.name = path, "standard input" if path is None else str(path)
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ScdError(f"--encoding: {encoding!r} is not a text encoding") from None
        self.encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        self.is_live = path is None or (path.exists() and not path.is_file() and not path.is_dir())
        self.suffix = Path(self.name).suffix.lower()
        """Once a block has been read, that of the unpacked file."""
        self.share_read, self.can_restart = 0.0, True
        self._pipe: Any = None
        self._replay = bytearray()

    def blocks(self) -> Iterator[bytes]:
        """From the start, unpacked."""
        if (path := self.path) is None or self.is_live:
            yield from self._piped()
            return
        with path.open("rb") as packed:
            file: Any = packed
            if unpack := _UNPACKERS.get(path.suffix.lower()):
                file, self.suffix = unpack(packed), Path(path.stem).suffix.lower()
            elif path.suffix.lower() == ".zip":
                file = _only_member(zipfile.ZipFile(packed))
                self.suffix = Path(file.name).suffix.lower()
            while block := file.read(BLOCK_BYTES):
                self.share_read = packed.tell() / max(path.stat().st_size, 1)
                yield block

    def lines(self, blocks: Iterator[bytes]) -> Iterator[str]:
        """Whole lines, each ended by a line feed, as many at a time as are ready."""
        rest, decoder = "", io.IncrementalNewlineDecoder(None, translate=True)
        for text in codecs.iterdecode(blocks, self.encoding):
            lines, end, rest = (rest + decoder.decode(text)).rpartition("\n")
            if end:
                yield lines + end
            if len(rest) > MAX_LINE:
                raise ScdError(f"has a line over the limit of {MAX_LINE:,} characters")
        if rest:
            yield rest + "\n"

    def _piped(self) -> Iterator[bytes]:
        yield from filter(None, [bytes(self._replay)])
        self._pipe = self._pipe or (self.path.open("rb") if self.path else sys.stdin.buffer)
        while block := self._pipe.read1(BLOCK_BYTES):
            self.can_restart &= len(self._replay) + len(block) <= _REPLAY_BYTES
            self._replay += block if self.can_restart else b""
            yield block


def _only_member(archive: zipfile.ZipFile) -> Any:
    # macOS adds hidden files to each archive that it makes.
    members = [name for name in archive.namelist() if not (name.endswith("/") or Path(name).name.startswith("."))]
    if len(members) != 1:
        raise ScdError(f"holds {len(members)} files; unpack it, and name one")
    try:
        return archive.open(members[0])
    except RuntimeError as error:  # a password, or a method that Python lacks
        raise ScdError(str(error)) from None
