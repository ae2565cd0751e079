"""Feeds a detector a large batch in slices, between which the work gives way to others, or stops."""

from contextlib import nullcontext
from time import perf_counter

from scd import InvalidInput, Report
from scd.detector import Detector
from scd.steps import Batch
from scd.steps.layout import Layout
from scd_server.streams.shares import WHOLE_BYTES, Share

_SLICE_SECONDS = 0.02


def feed(detector: Detector, batch: Batch, share: Share) -> Report:
    """As `detector.feed`, save that a failure may leave part of the batch taken."""
    if not len(batch):
        return detector.feed(batch)
    layout = detector.layout or Layout.of(batch, detector.settings.kind)
    share.fill_table(len(batch), layout.state_width if layout.is_series else 1)
    if share.body_bytes <= WHOLE_BYTES:
        return detector.feed(batch)
    layout.conform(batch)  # refuses before any work
    # Tables grow by doubling, which a single step may set off.
    doubled, began = 2 * detector.nbytes, perf_counter()
    start, size, events = 0, max(1, len(batch) * WHOLE_BYTES // share.body_bytes), []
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


def _feed_slice(detector: Detector, batch: Batch, start: int, size: int) -> Report:
    try:
        return detector.feed(batch[start : start + size])
    except InvalidInput as error:
        raise type(error)(error.cause, error.field, None if error.index is None else start + error.index) from None
