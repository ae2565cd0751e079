"""The score curve over bands of contexts."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from scd.errors import ScdError
from scd.judge.history import spans
from scd.verdicts import Event, ScoreCurve, Verdict

_BANDS = ("#dbe9f6", "#fde7c8", "#d9f0dd", "#eadff4", "#fbdcda", "#d5f0f0", "#f3f0c8", "#e6e6e6")
_MARKS = {
    Verdict.NEW_CONTEXT: ("^", "#d55e00"),
    Verdict.KNOWN_CONTEXT: ("o", "#009e73"),
    Verdict.PARTIAL_CHANGE: ("D", "#8e5bb5"),
    Verdict.NO_CHANGE: ("X", "#777777"),
}
_TOP = 1.5


def save_plot(path: Path, title: str, curve: ScoreCurve, events: Sequence[Event], steps: int) -> None:
    figure = Figure(figsize=(11, 3.8), layout="constrained")
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    stretches = [span[:3] for span in spans(events, steps)]
    colours = [_BANDS[context % len(_BANDS)] for _, _, context in stretches]
    axes.broken_barh([(start, stop - start) for start, stop, _ in stretches], (0, 2), facecolors=colours)
    for start, stop, context in stretches:
        if (share := (stop - start) / steps) > 0.015:
            name = f"context {context}" if share > 0.09 else str(context)
            axes.text((start + stop) / 2, _TOP + 0.17, name, ha="center", color="#333333", size="small")
    axes.stairs(np.minimum(curve.scores, _TOP - 0.1), [*curve.steps, steps], color="#1f3552", label="change score")
    axes.axhline(1, color="#b3261e", linestyle="--", linewidth=0.8, label="alarm level")
    for verdict, (marker, colour) in _MARKS.items():
        if places := [event.at for event in events if event.verdict == verdict]:
            axes.plot(places, [_TOP] * len(places), marker, color=colour, label=verdict.value, clip_on=False)
    axes.set(xlim=(0, steps), ylim=(0, _TOP + 0.3), yticks=[0, 0.5, 1], xlabel="step", ylabel="change score")
    axes.set_title(title, loc="left", parse_math=False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # a file's name may be in a script that the font lacks
            figure.savefig(path, dpi=130, format=path.suffix[1:].lower() or "png")
    except OSError as error:
        raise ScdError(f"--plot: cannot write {path}: {error.strerror}") from None
