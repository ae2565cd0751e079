"""What the fault benchmark sends. Importing this loads the kernels for it, so that forked servers need not."""

from itertools import islice

import numpy as np

from scd import Detector

FORMS = ("actions", "transitions", "continuous")
SEGMENT_STEPS = 3_000


def endless_batches(seed):
    """Batches of uneven size from a world with three contexts."""
    rng, start, form = np.random.default_rng(seed), 0, FORMS[seed % len(FORMS)]
    while True:
        steps = np.arange(start, start := start + rng.integers(1, 300))
        context = steps // SEGMENT_STEPS % 3
        states, actions = rng.integers(6, size=len(steps)), rng.integers(2, size=len(steps))
        noise = rng.normal(0, 0.1, len(steps))
        columns = {
            "actions": {"actions": steps % (3 + context) + (noise > 0.15)},
            "transitions": {"states": states, "actions": actions, "next_states": states + actions * (1 + context)},
            "continuous": {"states": states / 6, "actions": actions, "next_states": states / 6 + context + noise},
        }[form]
        yield {name: column.tolist() for name, column in columns.items()}


def _load_kernels():
    for seed in range(len(FORMS)):
        detector = Detector()
        for columns in islice(endless_batches(seed), 70):
            detector.update_many(**columns)


_load_kernels()
