"""What is watched in a channel of text: the shares of its values, which follows which, and values never seen."""

from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Integers
from scd.evidence.log import STEP
from scd.models.series.features import ALONE, FAR, MISSING, OUTER, STUCK
from scd.saving.snapshot import kept

_GROUPS = 6  # values are dealt into so many by rank, and each group's share is one feature
_PAIR_SURPRISE = _GROUPS  # its place among the features
_MOST_SURPRISE = 5.0  # nats
_FOLDS = 4
_PAIR_KEY = 2.0**22  # over any code

TEXT_FEATURES = [feature for feature in range(ALONE) if feature != MISSING]
"""The places that it fills among a channel's features. Each lies from 0 to 1."""
SHARE_FEATURES = [*range(_GROUPS), OUTER, FAR]
"""Those that the order of the values does not move."""


@kept
class Counts(NamedTuple):
    keys: Floats
    """Sorted, with infinity last."""
    counts: Integers

    @classmethod
    def of(cls, keys: Floats) -> "Counts":
        found, counts = np.unique(keys[np.isfinite(keys)], return_counts=True)
        return cls(np.append(found, np.inf), np.append(counts, 0))

    def places(self, keys: Floats) -> Integers:
        """The last place for a key that is not listed."""
        places = self.keys[:-1].searchsorted(keys)
        return np.where(self.keys[places] == keys, places, -1)


@kept
class Tally(NamedTuple):
    values: Counts
    groups: Integers
    pairs: Counts

    @classmethod
    def of(cls, codes: Floats, previous: Floats) -> "Tally":
        values = Counts.of(codes)
        ranks = np.argsort(-values.counts[:-1], kind="stable").argsort()
        return cls(values, np.append(ranks % _GROUPS, -1), Counts.of(previous * _PAIR_KEY + codes))

    def describe(self, codes: Floats, previous: Floats) -> tuple[Floats, Floats]:
        """Each step's features, and its log-likelihood."""
        counts, places = self.values.counts, self.values.places(codes)
        share = np.maximum(counts[places], 0.5) / (counts.sum() + 1)
        followed = self.pairs.counts[self.pairs.places(previous * _PAIR_KEY + codes)]
        fits = np.log((followed + share) / (counts[self.values.places(previous)] + 1))
        features = np.empty((len(codes), ALONE))
        features[:, :_GROUPS] = self.groups[places, None] == np.arange(_GROUPS)
        features[:, _PAIR_SURPRISE] = np.minimum(-fits / _MOST_SURPRISE, 1)
        features[:, OUTER] = np.minimum(-np.log(share) / _MOST_SURPRISE, 1)
        features[:, FAR], features[:, STUCK] = places < 0, codes == previous
        features[~np.isfinite(previous), _PAIR_SURPRISE] = features[~np.isfinite(previous), STUCK] = np.nan
        features[~np.isfinite(codes)] = np.nan
        return features[:, TEXT_FEATURES], np.where(np.isfinite(codes), fits, 0)


def codes_in(rows: Floats, column: int, start: int, stop: int, first: int) -> tuple[Floats, Floats]:
    """The codes of a run of rows, and of the step before each; NaN where there is none."""
    before = np.arange(start - 1, stop - 1)
    follows = (before >= first) & (rows[before, STEP] + 1 == rows[start:stop, STEP])
    return rows[start:stop, column], np.where(follows, rows[before, column], np.nan)


def unseen_features(codes: Floats, previous: Floats) -> Floats:
    """The features that a context's own steps would have had as new ones: each stretch is tallied without itself."""
    folds = np.arange(len(codes)) * _FOLDS // len(codes)
    stretches = [folds == fold for fold in range(_FOLDS)]
    return np.concatenate(
        [Tally.of(codes[~own], previous[~own]).describe(codes[own], previous[own])[0] for own in stretches]
    )
