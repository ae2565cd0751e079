"""Statistics of each row of an array, which missing readings and wild ones do not spoil."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Singles

_QUANTILE, _NORMAL_QUANTILE = 0.8, 1.2816
_WILD_ONE_IN, _MOST_WILD_ONE_IN = 400, 8


class Ranks(NamedTuple):
    ordered: Floats
    counts: Integers

    @classmethod
    def of(cls, values: Floats) -> "Ranks":
        ordered, counts = np.sort(values, axis=1), count(values)
        ordered[counts == 0] = 0
        return cls(ordered, counts)

    def quantile(self, share: float) -> Floats:
        return self._at((share * self.counts).astype(int))

    def range(self) -> tuple[Floats, Floats]:
        """Without the wildest few."""
        wild = np.minimum(1 + self.counts // _WILD_ONE_IN, self.counts // _MOST_WILD_ONE_IN)
        return self._at(wild), self._at(self.counts - 1 - wild)

    def _at(self, places: Integers) -> Floats:
        return np.asarray(self.ordered[np.arange(len(places)), places])


def lagged(values: Floats, lag: int, unbroken: Integers | None = None) -> Floats:
    """`unbroken` says how many readings came straight before each."""
    earlier = np.full_like(values, np.nan)
    earlier[:, lag:] = values[:, : max(0, values.shape[1] - lag)]
    if unbroken is not None:
        earlier[unbroken < lag] = np.nan
    return earlier


def count(values: Floats | Singles) -> Integers:
    return np.asarray(np.add.reduce(values == values, axis=-1, dtype=np.int32), np.int64)


def median(values: Floats) -> Floats:
    """Along the first axis, which has no gaps. NumPy's own takes several times as long on a small array."""
    ordered = np.sort(values, axis=0)
    return np.asarray((ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2)


def running_totals(values: Floats) -> Floats:
    """Of the readings before each place, and then of all."""
    totals = np.zeros((len(values), values.shape[1] + 1))
    np.where(values == values, values, 0).cumsum(axis=1, out=totals[:, 1:])
    return totals


def mean(values: Floats) -> Floats:
    totals = np.add.reduce(values, axis=-1)
    if not np.count_nonzero(totals != totals):
        return np.asarray(totals / max(values.shape[-1], 1))
    return np.asarray(np.add.reduce(values, axis=-1, where=values == values) / np.maximum(count(values), 1))


def deviation(centred: Floats) -> Floats:
    """If nearly all values are 0, it goes by the others."""
    sizes = np.abs(centred)
    ranks = Ranks.of(sizes)
    usual = ranks.quantile(_QUANTILE) / _NORMAL_QUANTILE
    return np.maximum(usual, mean(np.minimum(sizes, ranks.range()[1][:, None])) / 4)
