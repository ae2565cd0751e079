"""The quick way to read a column whose cells are all plainly written. None sends it to `cells`, the thorough way."""

import pyarrow as pa
import pyarrow.compute as pc

from scd.steps.columns import Column, whole_numbers
from scd_client.files.cells import Mark
from scd_client.files.chunks import Cells


def is_text(cells: Cells) -> bool:
    return isinstance(cells, pa.StringArray | pa.LargeStringArray) and not cells.null_count


def digits(cells: Cells) -> Column | None:
    if not (is_text(cells) and pc.all(pc.ascii_is_decimal(cells)).as_py()):
        return None
    fits_64_bits = pc.max(pc.binary_length(cells)).as_py() < 19
    return pc.cast(cells, pa.int64()).to_numpy() if fits_64_bits else None


def numbers(cells: Cells, mark: Mark | None) -> Column | None:
    """Until the decimal mark is known, whole numbers only."""
    if not is_text(cells):
        return None
    opening = cells[0].as_py()[:1]
    if opening == "[":
        return _vectors(cells)
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    values = _floats(pc.ascii_trim_whitespace(cells) if opening == " " else cells)
    return values if values is None or mark or whole_numbers(values) is not None else None


def _vectors(cells: Cells) -> Column | None:
    if not pc.all(pc.and_(pc.starts_with(cells, "["), pc.ends_with(cells, "]"))).as_py():
        return None
    parts = pc.ascii_split_whitespace(pc.ascii_trim(pc.replace_substring(cells, ",", " "), "[] "))
    values, lengths = _floats(parts.flatten()), parts.value_lengths().to_numpy()
    return values.reshape(len(cells), -1) if values is not None and lengths.min() == lengths.max() else None


def _floats(cells: Cells) -> Column | None:
    try:
        values: Column = pc.cast(cells, pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None
    return values
