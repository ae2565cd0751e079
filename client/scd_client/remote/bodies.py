"""Batches as request bodies."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import numpy as np

from scd.steps import FLAGS, NO_TRIAL, Batch
from scd.steps.columns import Column

_SAMPLE = 256


def encode(batch: Batch, fields: Mapping[str, Any]) -> bytes:
    body = {**fields, **{name: _plain(column) for name, column in batch.data().items()}}
    if raised := int(np.bitwise_or.reduce(batch.flags)):
        body |= {name: batch.flag(bit).tolist() for name, bit in FLAGS.items() if raised & bit}
    if batch.trials is not None:
        body["trials"] = [None if trial == NO_TRIAL else trial for trial in batch.trials.tolist()]
    return msgspec.json.encode(body)


def split(
    batch: Batch, offset: int, fields: Mapping[str, Any], max_steps: int, max_bytes: int
) -> Iterator[tuple[int, bytes]]:
    """Each piece's first index and body. Equal batches split alike, so that a resend meets the same offsets."""
    start, count = 0, max_steps
    if len(batch) > _SAMPLE:
        count = _fitting(_SAMPLE, len(encode(batch[:_SAMPLE], {})), max_bytes)
    while start < len(batch):
        count = min(count, max_steps, len(batch) - start)
        piece = batch if count == len(batch) else batch[start : start + count]
        body = encode(piece, {"offset": offset + start, **fields})
        if len(body) <= max_bytes or count == 1:
            yield start, body
            start += count
        count = _fitting(count, len(body), max_bytes)


def _fitting(count: int, size: int, max_bytes: int) -> int:
    """How many steps should fit, with a tenth to spare, if `count` of them took `size` bytes."""
    return max(1, int(0.9 * count * max_bytes / size))


def _plain(column: Column) -> Any:
    one_number = column.dtype.kind == "f" and column.shape[1:] == (1,)
    return (column[:, 0] if one_number else column).tolist()
