"""A file or standard input, read in blocks."""

import codecs
import io
import sys
from collections.abc import Iterator
from pathlib import Path

from scd.errors import ScdError

BLOCK_BYTES = 2**20
MAX_LINE = 2**22

_REPLAY_BYTES = 2**24


class Source:
    def __init__(self, path: Path | None, encoding: str = "utf-8") -> None:
        """With no path, it is standard input."""
        self.path, self.name = path, "standard input" if path is None else str(path)
        try:
            io.TextIOWrapper(io.BytesIO(), encoding)
        except LookupError:
            raise ScdError(f"--encoding: {encoding!r} is not a text encoding") from None
        self._encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
        self.is_live = path is None or (path.exists() and not path.is_file() and not path.is_dir())
        """Whether rows come as they are written, as from a pipe."""
        self.done = 0.0
        """The share of a file that has been read."""
        self._stream: io.BufferedReader | None = None
        self._replay: list[bytes] | None = []

    @property
    def can_restart(self) -> bool:
        return self._replay is not None

    def text(self) -> Iterator[str]:
        """Whole lines from the start, each ended by a line feed, as many at a time as are ready."""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self._encoding)(), translate=True)
        rest = ""
        try:
            for block in self._live_blocks() if self.is_live else self._file_blocks():
                lines, end, rest = (rest + decoder.decode(block)).rpartition("\n")
                if end:
                    yield lines + end
                if len(rest) > MAX_LINE:
                    raise ScdError(f"has a line over the limit of {MAX_LINE:,} characters")
            rest += decoder.decode(b"", final=True)
        except UnicodeError:
            name = self._encoding.removesuffix("-sig")
            raise ScdError(f"is not {name} text; give its --encoding, such as cp1252 or utf-16") from None
        if rest:
            yield rest.removesuffix("\n") + "\n"

    def _file_blocks(self) -> Iterator[bytes]:
        assert self.path is not None
        size = self.path.stat().st_size
        with self.path.open("rb") as file:
            while block := file.read(BLOCK_BYTES):
                self.done = file.tell() / max(size, 1)
                yield block

    def _live_blocks(self) -> Iterator[bytes]:
        """The start is kept, so that it can be read again as another kind of stream."""
        yield from self._replay or ()
        self._stream = stream = self._stream or (self.path.open("rb") if self.path else sys.stdin.buffer)  # type: ignore[assignment]
        kept = sum(map(len, self._replay or ()))
        while block := stream.read1(BLOCK_BYTES):  # type: ignore[union-attr]
            kept += len(block)
            if kept > _REPLAY_BYTES:
                self._replay = None
            elif self._replay is not None:
                self._replay.append(block)
            yield block
