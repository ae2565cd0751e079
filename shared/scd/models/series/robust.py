"""Statistics of each row of an array, which missing readings and wild ones do not spoil."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers

_QUANTILE, _NORMAL_QUANTILE = 0.8, 1.2816
_WILD_ONE_IN, _MOST_WILD_ONE_IN = 400, 8


class Ranks(NamedTuple):
    ordered: Floats
    counts: Integers

    @classmethod
    def of(cls, values: Floats) -> "Ranks":
        return cls(np.sort(values, axis=1), np.count_nonzero(values == values, axis=1))

    def quantile(self, share: float) -> Floats:
        return self._at((share * self.counts).astype(int))

    def range(self) -> tuple[Floats, Floats]:
        """Without the wildest few."""
        wild = np.minimum(1 + self.counts // _WILD_ONE_IN, self.counts // _MOST_WILD_ONE_IN)
        return self._at(wild), self._at(self.counts - 1 - wild)

    def _at(self, places: Integers) -> Floats:
        return np.where(self.counts, self.ordered[np.arange(len(places)), places], 0)


def lagged(values: Floats, lag: int, unbroken: Integers | None = None) -> Floats:
    """`unbroken` says how many readings came straight before each."""
    earlier = np.full_like(values, np.nan)
    earlier[:, lag:] = values[:, : max(0, values.shape[1] - lag)]
    if unbroken is not None:
        earlier[unbroken < lag] = np.nan
    return earlier


def mean(values: Floats) -> Floats:
    known = values == values
    return np.asarray(np.where(known, values, 0).sum(axis=-1) / np.maximum(np.count_nonzero(known, axis=-1), 1))


def deviation(centred: Floats) -> Floats:
    """If nearly all values are 0, it goes by the others."""
    sizes = np.abs(centred)
    ranks = Ranks.of(sizes)
    usual = ranks.quantile(_QUANTILE) / _NORMAL_QUANTILE
    return np.maximum(usual, mean(np.minimum(sizes, ranks.range()[1][:, None])) / 4)
