"""Finds what a sequence's next symbol depends on: the last 0 to 3 symbols, or the place in the episode."""

import math

import numpy as np
from numpy.typing import NDArray

from scd.jit import direct, inlined, lean
from scd.models.base import Floats
from scd.models.table.arrays import MEMORY, PLACE, Table, mix, signed
from scd.models.table.watch import cell_key, next_history
from scd.steps import TERMINATED, TRUNCATED

_SMALL_ALPHABET = 16
_THIN_HANDICAP = 6.0
_MARGIN = 8.0  # nats


def best_view(table: Table, start: int, alphabet: int, *, deeper_only: bool) -> int:
    """The view that codes the steps from `start` on most briefly, if it is clearly better than the present one."""
    steps, present = table.head[["steps", "cell_view"]].item()
    counters = np.empty((4 << (steps - start).bit_length(), 2), np.int64)
    fits, pairs = np.zeros((2, PLACE + 1))
    direct(_fit_views)(table, start, alphabet, counters, fits, pairs)
    # A view that spreads the steps thinly is slow to learn each new context, and has to be much better to pay.
    fits += (steps - start) * math.log(alphabet)
    fits = np.maximum(fits, 0) / (1 + _THIN_HANDICAP * pairs / (steps - start))
    # With few symbols, order 1 costs little and sees changes that leave the frequencies as they were.
    shallowest = present if deeper_only else int(alphabet <= _SMALL_ALPHABET)
    fits[[shallowest, present]] += _MARGIN
    return shallowest + int(fits[shallowest:].argmax())


@inlined
def _count(counters: NDArray[np.int64], key: int, outcome: int) -> int:
    """How often this was counted before. Entries are told apart by a 64-bit mix, which is exact enough for a choice."""
    tag = (key * 0x2545F4914F6CDD1D + outcome * 0x5851F42D4C957F2D) | 1
    entry = mix(key, outcome) & (len(counters) - 1)
    while counters[entry, 0] and counters[entry, 0] != tag:
        entry = (entry + 1) & (len(counters) - 1)
    counters[entry, 0] = tag
    counters[entry, 1] += 1
    return int(counters[entry, 1] - 1)


@lean
def _fit_views(
    table: Table, start: int, alphabet: int, counters: NDArray[np.int64], fits: Floats, pairs: Floats
) -> None:
    """Each view's log marginal likelihood, under the best of three Dirichlet priors, and its number of pairs."""
    for view in range(len(fits)):
        for entry in range(len(counters)):
            counters[entry, 0] = counters[entry, 1] = 0
        history = place = episodes = 0
        log_peaked = log_loose = log_flat = 0.0
        peaked = loose = flat = 1.0
        for time in range(start, table.head[0].steps):
            step = table.ring[time % MEMORY]
            symbol, flags = signed(step.symbol), signed(step.flags)
            key = cell_key(view, history, place) * 2
            visits, count = _count(counters, key, -2), _count(counters, key, 2 * symbol)
            pairs[view] += count == 0
            peaked *= (count + 0.2 / alphabet) / (visits + 0.2)
            loose *= (count + 3 / alphabet) / (visits + 3)
            flat *= (count + 3) / (visits + 3 * alphabet)
            if min(peaked, loose, flat) < 1e-200:
                log_peaked += math.log(peaked)
                log_loose += math.log(loose)
                log_flat += math.log(flat)
                peaked = loose = flat = 1.0
            ended = flags & (TERMINATED | TRUNCATED) > 0
            history, place, episodes = next_history(history, symbol, flags), 0 if ended else place + 1, episodes + ended
        fits[view] = max(log_peaked + math.log(peaked), log_loose + math.log(loose), log_flat + math.log(flat))
        if view == PLACE and episodes < 3:
            fits[view] = -math.inf
