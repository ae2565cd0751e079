"""Finds what a sequence's next symbol depends on: the last 0 to 3 symbols, or the place in the episode."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, signed
from scd.evidence.log import DATA
from scd.jit import direct, inlined, lean
from scd.models.tables.arrays import mix
from scd.models.tables.keys import BY_PLACE, PLACE, cell_key

_PEAKED, _LOOSE, _FLAT = 0.2, 3.0, 3.0  # prior visits: to a cell, to a cell, and to each outcome
_FEWEST_EPISODES = 4  # for places to mean anything
_SMALL_ALPHABET = 16
_THIN_HANDICAP = 6.0
_MARGIN = 8.0  # nats


def best_view(samples: Iterable[Floats], present: int, alphabet: int, *, deeper_only: bool) -> int:
    """The view that codes these samples most briefly, each by itself, if it is clearly better than the present one."""
    fits = np.zeros(BY_PLACE + 1)
    for rows in filter(len, samples):
        saved, pairs = _gains(rows, alphabet)
        # A view that spreads the steps thinly is slow to learn each new context, and has to be much better to pay.
        fits += np.maximum(saved, 0) / (1 + _THIN_HANDICAP * pairs / len(rows))
    # With few symbols, order 1 costs little and sees changes that leave the frequencies as they were.
    shallowest = present if deeper_only else int(alphabet <= _SMALL_ALPHABET)
    fits[[shallowest, present]] += _MARGIN
    return shallowest + int(fits[shallowest:].argmax())


def saved_share(rows: Floats, alphabet: int) -> float:
    """How much briefer than a uniform source's the best view's code is, from 0 to 1."""
    return float(_gains(rows, alphabet)[0].max() / (len(rows) * math.log(max(alphabet, 2))))


def _gains(rows: Floats, alphabet: int) -> tuple[Floats, Floats]:
    """The nats that each view saves, and its number of pairs."""
    counters, (fits, pairs) = np.empty((4 << len(rows).bit_length(), 2), np.int64), np.zeros((2, BY_PLACE + 1))
    direct(_fit_views)(rows, alphabet, counters, fits, pairs)
    return fits + len(rows) * math.log(alphabet), pairs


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
def _fit_views(rows: Floats, alphabet: int, counters: NDArray[np.int64], fits: Floats, pairs: Floats) -> None:
    """Each view's log marginal likelihood, under the best of three Dirichlet priors, and its number of pairs."""
    for view in range(len(fits)):
        for entry in range(len(counters)):
            counters[entry, 0] = counters[entry, 1] = 0
        episodes = 0
        log_peaked = log_loose = log_flat = 0.0
        peaked = loose = flat = 1.0
        for index in range(len(rows)):
            symbol, key = signed(rows[index, DATA]), cell_key(view, rows, index) * 2
            visits, count = _count(counters, key, signed(-2)), _count(counters, key, 2 * symbol)
            pairs[view] += count == 0
            peaked *= (count + _PEAKED / alphabet) / (visits + _PEAKED)
            loose *= (count + _LOOSE / alphabet) / (visits + _LOOSE)
            flat *= (count + _FLAT) / (visits + _FLAT * alphabet)
            if min(peaked, loose, flat) < 1e-200:
                log_peaked += math.log(peaked)
                log_loose += math.log(loose)
                log_flat += math.log(flat)
                peaked = loose = flat = 1.0
            episodes += rows[index, PLACE] == 0
        fits[view] = max(log_peaked + math.log(peaked), log_loose + math.log(loose), log_flat + math.log(flat))
        if view == BY_PLACE and episodes < _FEWEST_EPISODES:
            fits[view] = -math.inf
