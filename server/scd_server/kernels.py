"""Does ahead of time what would otherwise slow a stream's first requests."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scd import Settings
from scd.detector import Detector
from scd.jit import lean
from scd.recovery import recover
from scd.steps import Batch

_SEGMENT_STEPS = 2_000


@lean
def start_numba() -> None:
    """The first call of any kernel loads numba's compiler, which takes longer than loading all of ours."""


def compile_detectors() -> Iterator[str]:
    """Take each form of stream through changes, a snapshot and a rebuild. Yields each form's name when it is done."""
    for form, (settings, columns) in _exercises().items():
        batch = Batch.parse(columns)
        detector = Detector.from_settings(settings)
        detector.feed(batch)
        Detector.from_bytes(detector.to_bytes()).feed(batch[:10])
        detector.contexts()
        # Without its last event the replay cannot agree with the record, and so rebuilds.
        recover(settings, detector.events()[:-1], lambda _, batch=batch: [batch])  # type: ignore[misc]
        yield form


def _exercises() -> dict[str, tuple[Settings, dict[str, Any]]]:
    """Worlds that change everywhere, come back, and then change in one part."""
    rng = np.random.default_rng(0)
    segment = np.repeat([0, 1, 0, 2], _SEGMENT_STEPS)
    steps = np.arange(len(segment))
    states, actions = rng.integers(8, size=len(steps)), rng.integers(2, size=len(steps))
    changed = (segment == 1) | ((segment == 2) & (states == 0))
    vectors = np.column_stack([states, actions]) + rng.normal(0, 0.1, (len(steps), 2))
    response = vectors + changed[:, None] + rng.normal(0, 0.1, vectors.shape)
    symbols = {"actions": steps % 4 + 4 * changed}
    moves = {"actions": actions, "rewards": -1.0 * changed}
    return {
        "symbols": (Settings(), symbols),
        "symbols in episodes": (Settings(), symbols | {"terminated": steps % 20 == 19}),
        "symbols, slwe": (Settings(method="slwe"), symbols),
        "discrete transitions": (Settings(), moves | {"states": states, "next_states": states + actions + changed}),
        "continuous transitions": (Settings(), moves | {"states": vectors, "next_states": response}),
        "sensor series": (Settings(), {"states": response - vectors}),
    }
