"""The channels that changed and the score curve, over bands of contexts."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from scd.errors import ScdError
from scd.judge.history import spans
from scd.steps import Batch
from scd.verdicts import Verdict
from scd_client.files.watch import Watch
from scd_client.files.words import printable

_BANDS = ("#dbe9f6", "#fde7c8", "#d9f0dd", "#eadff4", "#fbdcda", "#d5f0f0", "#f3f0c8", "#e6e6e6")
_MARKS = dict(zip(Verdict, [("X", "#777777"), ("^", "#d55e00"), ("o", "#009e73"), ("D", "#8e5bb5")], strict=True))
_DATE_TICKS: Any = {"formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"]}
_CLOCK_TICKS: Any = dict.fromkeys(["formats", "zero_formats"], ["%H:%M"] * 5 + ["%H:%M:%S"]) | {"show_offset": False}
_STYLE: Any = {"text.parse_math": False, "axes.formatter.useoffset": False}
_INK, _TOP = "#1f3552", 1.5
_MOST_POINTS, _MOST_CHANNELS, _MOST_GROUPS = 4000, 4, 6


class Trace:
    """Evenly thinned steps, with their local times and a series' channels."""

    def __init__(self) -> None:
        self.steps, self.seconds, self.channels, self._stride = np.zeros(0), np.zeros(0), dict[str, Any](), 1

    def add(self, first: int, batch: Batch) -> None:
        while len(self.steps) + len(batch) // self._stride > _MOST_POINTS:
            self._stride *= 2
            kept = self.steps % self._stride == 0
            self.steps, self.seconds = self.steps[kept], self.seconds[kept[: len(self.seconds)]]
            self.channels = {name: cells[kept] for name, cells in self.channels.items()}
        batch = batch[-first % self._stride :: self._stride]
        self.steps = np.append(self.steps, first + -first % self._stride + self._stride * np.arange(len(batch)))
        if batch.times is not None and batch.zones is not None:
            self.seconds = np.append(self.seconds, batch.times + np.nan_to_num(batch.zones))
        for name, cells in zip(batch.names, () if batch.states is None else batch.states.T, strict=False):
            self.channels[name] = np.append(self.channels.get(name, []), batch.texts.get(name, cells))

    def place(self, steps: Any) -> Any:
        """On an axis of times, which never runs back, or else of steps."""
        if (known := ~np.isnan(self.seconds)).sum() < 2 or not np.ptp(self.seconds[known]):
            return np.asarray(steps)
        return (np.interp(steps, self.steps[known], np.maximum.accumulate(self.seconds[known])) * 1e6).astype("M8[us]")


def save_plot(path: Path, title: str, watches: Sequence[Watch]) -> None:
    """The first few watches, one under the other."""
    channels = {watch: _channels(watch) for watch in watches[:_MOST_GROUPS]}
    heights = [2.6 + 1.3 * len(names) for names in channels.values()]
    with (
        matplotlib.rc_context(_STYLE),
        warnings.catch_warnings(action="ignore"),
    ):  # of missing glyphs
        figure = Figure(figsize=(11, sum(heights)), layout="constrained")
        grid = figure.add_gridspec(len(heights), height_ratios=heights)
        for row, watch in enumerate(channels):
            panels = grid[row].subgridspec(len(channels[watch]) + 1, 1).subplots(sharex=True, squeeze=False)[:, 0]
            panels[0].set_title(printable(title if watch.group is None else f"{title}: {watch.group}"), loc="left")
            _draw(watch, channels[watch], panels)
        try:
            figure.savefig(path, dpi=130, format=path.suffix[1:].lower() or "png")
        except OSError as error:
            raise ScdError(f"--plot: cannot write {path}: {error.strerror}") from None


def _channels(watch: Watch) -> list[str]:
    assert watch.trace is not None
    changed = dict.fromkeys(effect["output"] for event in watch.measured_events() for effect in event.effects)
    return [name for name in changed or watch.trace.channels if name in watch.trace.channels][:_MOST_CHANNELS]


def _draw(watch: Watch, channels: list[str], panels: Any) -> None:
    trace = watch.trace
    assert watch.detector is not None and trace is not None
    curve, events, steps, axes = watch.detector.scores(), watch.detector.events(), watch.detector.steps, panels[-1]
    for name, panel in zip(channels, panels, strict=False):
        cells = trace.channels[name]
        cells = [printable(cell or "")[:20] for cell in cells] if cells.dtype == object else cells
        panel.plot(trace.place(trace.steps), cells, ".", color=_INK, markersize=2)
        if isinstance(cells, list):
            panel.yaxis.set_major_locator(MaxNLocator(8, integer=True))
        panel.set_ylabel(printable(name)[:30], rotation=0, ha="right")
    for start, stop, context, _ in spans(events, steps):
        for panel in panels:
            panel.axvspan(*trace.place([start, stop]), color=_BANDS[context % len(_BANDS)], linewidth=0, zorder=0)
        if (share := (stop - start) / steps) > 0.015:
            name = f"context {context}" if share > 0.09 else str(context)
            axes.text(trace.place((start + stop) / 2), _TOP + 0.15, name, ha="center", size="small", clip_on=True)
    ends = trace.place([0, steps])
    axes.step(trace.place(curve.steps), np.minimum(curve.scores, _TOP - 0.1), where="post", color=_INK, linewidth=1)
    axes.axhline(1, color="#b3261e", linestyle="--", linewidth=0.8, label="alarm level")
    for verdict, (marker, colour) in _MARKS.items():
        if places := [event.at for event in events if event.verdict == verdict]:
            axes.plot(trace.place(places), [_TOP] * len(places), marker, color=colour, label=verdict.value)
    axes.set(xlim=ends, ylim=(0, _TOP + 0.45), yticks=[0, 0.5, 1], xlabel="time" if ends.dtype.kind == "M" else "step")
    if ends.dtype.kind == "M":
        options = _DATE_TICKS if ends[0] > np.datetime64("1970-02") else _CLOCK_TICKS  # which count from 1970
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator(), **options))  # type: ignore[no-untyped-call]
    axes.set_ylabel("change score", rotation=0, ha="right")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
