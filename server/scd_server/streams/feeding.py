"""Feeds a detector a large batch in slices, between which the work gives way to others, or stops."""

from contextlib import nullcontext
from time import perf_counter

from scd import InvalidInput, LimitExceeded, Report
from scd.detector import Detector
from scd.steps import Batch
from scd.steps.layout import Layout
from scd_server.limits import MAX_BODY_VALUES
from scd_server.streams.shares import Share

WHOLE_BYTES = 2**15
"""A body up to this size is fed whole, and this much of a larger one makes the first slice."""
_SLICE_SECONDS = 0.02


def feed(detector: Detector, batch: Batch, share: Share) -> Report:
    """As `detector.feed`, save that a failure may leave part of the batch taken."""
    if not len(batch):
        return detector.feed(batch)
    layout = detector.layout or Layout.of(batch, detector.settings.kind)
    channels = layout.state_width if layout.is_series else 1
    nbytes = max(share.body_bytes, len(batch) * channels)  # a body need not spell out its gaps
    if nbytes <= WHOLE_BYTES:
        return detector.feed(batch)
    check_cells(len(batch), channels)
    layout.conform(batch)  # refuses before any work
    # Tables grow by doubling, which a single step may set off.
    doubled, began = 2 * detector.nbytes, perf_counter()
    start, size, events = 0, max(1, len(batch) * WHOLE_BYTES // nbytes), []
    while start < len(batch):
        share.grow(max(0, detector.nbytes - doubled))
        with share.capacity.turn() if perf_counter() - began > _SLICE_SECONDS else nullcontext():
            share.check_wanted()
            slice_began = perf_counter()
            report = _feed_slice(detector, batch, start, size)
            quick = perf_counter() - slice_began < _SLICE_SECONDS
        events += report.events
        start += size
        size = 2 * size if quick else max(1, size // 2)
    if events:
        report.verdict, report.events = events[-1].verdict, events
    return report


def check_cells(steps: int, channels: int) -> None:
    """A gap takes as much memory as a reading, though a body need not spell it out."""
    if steps * channels > MAX_BODY_VALUES:
        raise LimitExceeded(
            f"{steps:,} steps of {channels} channels are over the limit of {MAX_BODY_VALUES:,} values", "states"
        )


def _feed_slice(detector: Detector, batch: Batch, start: int, size: int) -> Report:
    try:
        return detector.feed(batch[start : start + size])
    except InvalidInput as error:
        raise type(error)(error.cause, error.field, None if error.index is None else start + error.index) from None
