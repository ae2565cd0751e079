"""Opens a source as chunks of cells, whatever its format."""

import csv
import io
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa

from scd.errors import ScdError
from scd_client.files.column import Chunk
from scd_client.files.delimited import read_delimited
from scd_client.files.options import SAMPLE_ROWS, Reading
from scd_client.files.records import read_json, read_json_lines
from scd_client.files.source import BLOCK_BYTES, Source

_PARQUET_ROWS = 2**15
_TWO_JSON_LINES = re.compile(rb"[^\n]*[]}]\s*\n\s*[{[]")


def read_chunks(source: Source, reading: Reading) -> Iterator[Chunk]:
    if source.path and (read := _BINARY.get(source.path.suffix.lower())):
        return read(source, source.path)
    first = next(blocks := source.blocks(), b"")
    blocks, suffix = chain([first], blocks), source.suffix
    if suffix in (*_BINARY, ".npz", ".zst"):
        raise ScdError(f"must be unpacked first, as a {suffix} file")
    if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
        return read_delimited(_sheet_as_text(b"".join(blocks), reading.sheet), reading, "\t", is_table=True)
    if suffix == ".json" and not _TWO_JSON_LINES.match(first):
        return read_json(b"".join(blocks).decode(source.encoding))
    is_table, opening = suffix in (".csv", ".tsv", ".tab"), first[:100].decode(source.encoding, "ignore").lstrip()
    if suffix in (".jsonl", ".ndjson", ".json") or (not is_table and opening.startswith(('{"', '{ "'))):
        return read_json_lines(source.lines(blocks))
    return read_delimited(source.lines(blocks), reading, reading.delimiter, is_table)


def _sheet_as_text(workbook: bytes, name: str | None) -> Iterator[str]:
    """A sheet has titles, units and totals just as its export does, so it is read as one."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(workbook))
        titles = [name] if name else book.sheet_names
        sheets = [book.get_sheet_by_name(each, load_merged_cells=False) for each in titles]
    except CalamineError as error:
        raise ScdError(f"has no sheet {name!r}" if name else f"is not a workbook ({error})") from None
    if len(long := [sheet.name for sheet in sheets if sheet.height > SAMPLE_ROWS]) > 1:
        raise ScdError(f"has several tables; choose with --sheet ({', '.join(map(repr, long))})")
    rows = max(sheets, key=lambda sheet: sheet.height * sheet.width).to_python(skip_empty_area=False)
    writer = csv.writer(text := io.StringIO(), delimiter="\t", lineterminator="\n")
    writer.writerows([int(cell) if isinstance(cell, float) and cell % 1 == 0 else cell for cell in row] for row in rows)
    yield text.getvalue()


def _read_npy(source: Source, path: Path) -> Iterator[Chunk]:
    try:
        whole = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, SyntaxError, EOFError) as error:
        raise ScdError(f"is not a .npy file of numbers or strings ({error})") from None
    names, count = list(whole.dtype.names or ()), max(SAMPLE_ROWS, 2 * BLOCK_BYTES // max(whole[:1].nbytes, 8))
    if whole.ndim not in ((1,) if names else (1, 2)) or 0 in whole.shape[1:]:
        raise ScdError(f"has shape {whole.shape}; it must have one entry or one row a step")
    for start in range(0, len(whole), count):
        # Mapped afresh, to let go of the pages already read.
        part = np.load(path, mmap_mode="r")[start : start + count].astype(whole.dtype.newbyteorder("="))
        source.share_read = (start + len(part)) / len(whole)
        columns = [part[name] for name in names] if names else part.reshape(len(part), -1).T
        arrays = [pa.array(cells if cells.ndim == 1 else list(cells)) for cells in columns]
        yield Chunk(names, arrays, np.arange(len(part)) + start + 1)


def _read_parquet(source: Source, path: Path) -> Iterator[Chunk]:
    from pyarrow import parquet

    with path.open("rb") as raw:
        file, start = parquet.ParquetFile(raw, buffer_size=BLOCK_BYTES, pre_buffer=False), 0
        for batch in filter(len, file.iter_batches(_PARQUET_ROWS, use_threads=False)):
            source.share_read = (start + len(batch)) / file.metadata.num_rows
            yield Chunk(batch.schema.names, batch.columns, np.arange(len(batch)) + start + 1)
            start += len(batch)


_BINARY = {".npy": _read_npy, ".parquet": _read_parquet, ".pq": _read_parquet}
