"""Batches as request bodies."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from scd.steps import Batch

_SAMPLE = 256


def encode(batch: Batch, fields: Mapping[str, Any]) -> bytes:
    return msgspec.json.encode({**fields, **batch.to_columns()})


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
