"""Does ahead of time what would otherwise slow a stream's first requests."""

import os
import pkgutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from importlib import import_module
from typing import Any

import numpy as np

from scd import Settings, models
from scd.detector import Detector
from scd.jit import lean
from scd.saving.recovery import recover
from scd.steps import Batch
from scd_server.compilers import compile_in_helpers

_SEGMENT_STEPS = 2_000


def load_models() -> None:
    """Import every model and start numba, before requests in several threads can race to do so."""
    for module in pkgutil.iter_modules(models.__path__, f"{models.__name__}."):
        import_module(module.name)
    _start_numba()


@lean
def _start_numba() -> None:
    """The first call of any kernel loads numba's compiler, which takes longer than loading all of ours."""


def compile_detectors() -> Iterator[str]:
    """Take each form of stream through changes, a snapshot and a rebuild. Yields each form's name when it is done."""
    compile_in_helpers()
    load_models()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        forms = {pool.submit(_exercise, *exercise): form for form, exercise in _exercises().items()}
        for done in as_completed(forms):
            done.result()
            yield forms[done]


def _exercise(settings: Settings, columns: dict[str, Any]) -> None:
    batch = Batch.parse(columns)
    detector = Detector.from_settings(settings)
    detector.feed(batch)
    Detector.from_bytes(detector.to_bytes()).feed(batch[:10])
    detector.contexts()
    events = detector.events()
    detector.update(**{name.removesuffix("s"): column[-1] for name, column in columns.items()})
    # Without its last event the replay cannot agree with the record, and so rebuilds.
    recover(settings, events[:-1], lambda _: [batch])


def _exercises() -> dict[str, tuple[Settings, dict[str, Any]]]:
    """Worlds that change everywhere, come back, and then change in one part."""
    rng = np.random.default_rng(0)
    segment = np.repeat([0, 1, 0, 2], _SEGMENT_STEPS)
    steps = np.arange(len(segment))
    states, actions = rng.integers(8, size=len(steps)), rng.integers(2, size=len(steps))
    changed = (segment == 1) | ((segment == 2) & (states == 0))
    angles = np.cumsum([0, *(0.2 + 0.1 * actions + 0.5 * changed)])
    readings = np.column_stack([np.cos(angles), np.sin(angles)]) + rng.normal(0, 0.02, (len(angles), 2))
    wide = np.tile(readings, 8)
    symbols = {"actions": steps % 4 + 4 * changed}
    moves = {"actions": actions, "rewards": -1.0 * changed}
    return {
        "symbols": (Settings(), symbols),
        "sensor series": (Settings(), {"states": readings}),
        "a learner's actions": (Settings(learner=True), symbols | {"terminated": steps % (20 + 20 * segment) == 19}),
        "symbols, slwe": (Settings(method="slwe"), symbols),
        "discrete transitions": (Settings(), moves | {"states": states, "next_states": states + actions + changed}),
        "continuous transitions": (Settings(), moves | {"states": readings[:-1], "next_states": readings[1:]}),
        "wide continuous transitions": (Settings(), moves | {"states": wide[:-1], "next_states": wide[1:]}),
        "a daily cycle": (Settings(), {"states": steps % 24 + 30.0 * changed, "times": 3600.0 * steps}),
    }
