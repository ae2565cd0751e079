"""Opens a source as a table, whatever its format."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from scd.errors import ScdError
from scd_client.files.cells import Mark
from scd_client.files.chunks import SAMPLE_ROWS, Cells, Chunk, Glossary, Table, as_list
from scd_client.files.delimited import read_delimited
from scd_client.files.source import BLOCK_BYTES, Source

_NOT_READ = {
    **dict.fromkeys((".xlsx", ".xls", ".ods"), "save the sheet as CSV"),
    **dict.fromkeys((".gz", ".bz2", ".xz", ".zst", ".zip"), "unpack it, or pipe it to `scd detect -`"),
    ".npz": "save one array as .npy",
}
_PARQUET_ROWS = 2**15


def open_table(source: Source, delimiter: str | None, mark: Mark | None, meaning: Glossary) -> Table:
    suffix = source.path.suffix.lower() if source.path else ""
    if suffix in _NOT_READ:
        raise ScdError(f"{suffix} files are not read; {_NOT_READ[suffix]}")
    if source.path and suffix == ".npy":
        return _from_chunks(*_read_npy(source, source.path))
    if source.path and suffix in (".parquet", ".pq"):
        return _from_chunks(*_read_parquet(source, source.path))
    blocks = source.text()
    first = next(blocks, "")
    blocks = chain([first], blocks)
    is_table = suffix in (".csv", ".tsv", ".tab")
    if suffix in (".jsonl", ".ndjson", ".json") or (not is_table and first.lstrip().startswith(('{"', '{ "'))):
        return _from_chunks(*_read_json_lines(blocks, meaning, suffix == ".json"))
    return read_delimited(blocks, delimiter, mark, meaning, is_table)


def _from_chunks(names: list[str] | None, chunks: Iterator[Chunk]) -> Table:
    first = next(chunks, None)
    if first is None:
        raise ScdError("holds no steps")
    return Table(names, [as_list(cells[:SAMPLE_ROWS]) for cells in first.columns], chain([first], chunks))


def _read_npy(source: Source, path: Path) -> tuple[list[str] | None, Iterator[Chunk]]:
    def mapped() -> Any:
        try:
            return np.lib.format.open_memmap(path, mode="r")
        except (ValueError, SyntaxError, EOFError) as error:
            raise ScdError(f"is not a .npy file of numbers or strings ({error})") from None

    whole = mapped()
    shape, names = whole.shape, whole.dtype.names
    if len(shape) not in ((1,) if names else (1, 2)) or 0 in shape[1:]:
        raise ScdError(f"has shape {shape}; it must have one entry or one row a step")
    count = max(SAMPLE_ROWS, 2 * BLOCK_BYTES // max(whole[:1].nbytes, 8))

    def chunks() -> Iterator[Chunk]:
        for start in range(0, shape[0], count):
            part = np.array(mapped()[start : start + count])  # mapped afresh, so that pages already read are let go
            source.done = (start + len(part)) / shape[0]
            columns = [part[name] for name in names] if names else list(part.reshape(len(part), -1).T)
            yield Chunk([_decoded(cells) for cells in columns], np.arange(start + 1, start + len(part) + 1))

    return list(names) if names else None, chunks()


def _decoded(cells: Any) -> Cells:
    return np.char.decode(cells, "utf-8", "backslashreplace") if cells.dtype.kind == "S" else cells


def _read_parquet(source: Source, path: Path) -> tuple[list[str], Iterator[Chunk]]:
    from pyarrow import parquet

    file = parquet.ParquetFile(path.open("rb"), buffer_size=BLOCK_BYTES, pre_buffer=False)

    def chunks() -> Iterator[Chunk]:
        start = 0
        try:
            for batch in filter(len, file.iter_batches(_PARQUET_ROWS, use_threads=False)):
                source.done = (start + len(batch)) / file.metadata.num_rows
                yield Chunk(list(map(_unpacked, batch.columns)), np.arange(start + 1, start + len(batch) + 1))
                start += len(batch)
        finally:
            file.close(force=True)

    return file.schema_arrow.names, chunks()


def _unpacked(cells: Any) -> Cells:
    """As NumPy where that is exact and quick."""
    kind = cells.type
    if pa.types.is_dictionary(kind):
        return _unpacked(cells.dictionary_decode())
    if pa.types.is_decimal(kind):
        return _unpacked(cells.cast(pa.float64()))
    if pa.types.is_duration(kind):
        return _unpacked(cells.cast(pa.int64()))
    if pa.types.is_temporal(kind):
        return cells.cast(pa.string())
    if cells.null_count:
        return cells
    if pa.types.is_primitive(kind):
        return cells.to_numpy(zero_copy_only=False)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        flat, lengths = _unpacked(cells.flatten()), cells.value_lengths().to_numpy()
        if isinstance(flat, np.ndarray) and flat.ndim == 1 and lengths.min() == lengths.max():
            return flat.reshape(len(cells), lengths[0])
    return cells


def _read_json_lines(
    blocks: Iterator[str], meaning: Glossary, may_be_document: bool
) -> tuple[list[str] | None, Iterator[Chunk]]:
    groups = _json_values(blocks)
    head, head_rows = [], []
    for values, rows in groups:
        head += values
        head_rows += rows
        if len(head) >= SAMPLE_ROWS:
            break
    if may_be_document and len(head) == 1:
        raise ScdError("is one JSON value; write one step a line, as JSON Lines")
    groups = chain([(head, head_rows)], groups)
    if not head or not isinstance(head[0], dict):
        return None, (Chunk([values], np.array(rows)) for values, rows in groups if values)
    names = list({name: None for record in head[:SAMPLE_ROWS] if isinstance(record, dict) for name in record})

    def chunks() -> Iterator[Chunk]:
        for records, rows in groups:
            if set(map(type, records)) - {dict}:
                row = next(row for row, record in zip(rows, records, strict=True) if not isinstance(record, dict))
                raise ScdError(f"row {row} is not a JSON object, as the first is")
            # A flag may first be written long after the sample, on the step that raises it.
            names.extend(sorted(filter(meaning, set().union(*records) - set(names))))
            if records:
                yield Chunk([[record.get(name) for record in records] for name in names], np.array(rows))

    return names, chunks()


def _json_values(blocks: Iterator[str]) -> Iterator[tuple[list[Any], list[int]]]:
    before = 0
    for block in blocks:
        values, rows = [], []
        for row, line in enumerate(block.split("\n")[:-1], before + 1):
            try:
                values.append(msgspec.json.decode(line))
            except (msgspec.DecodeError, RecursionError) as error:
                if not line.strip():
                    continue
                raise ScdError(f"row {row}: each line must be one JSON value; {error}, in {line[:60]!r}") from None
            rows.append(row)
        before += block.count("\n")
        yield values, rows
