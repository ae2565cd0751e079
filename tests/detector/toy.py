"""The least that a model has to be: it takes each channel for Gaussian noise, and predicts it by its mean."""

from typing import NamedTuple

import numpy as np

from scd import Detector
from scd.evidence.log import DATA
from scd.evidence.record import Signals
from scd.models.base import Difference, Replay, silence
from scd.models.fitted import FittedModel
from scd.saving.snapshot import kept

CLIP = 4.0  # so that one wild reading is no change
CHANGED = 2.0  # nats


@kept
class Gaussians(NamedTuple):
    means: np.ndarray
    deviations: np.ndarray
    steps: int


class ToyModel(FittedModel[Gaussians]):
    """Each channel is a part, and has one score: its standardised reading."""

    shortest = 3

    def __init__(self, encoder, settings):
        super().__init__(encoder, settings)
        self.signals = Signals(scores=encoder.width)
        self.channels = list(range(DATA, DATA + encoder.width))

    def fit(self, rows, earlier, kin):
        readings = rows[:, self.channels]
        return Gaussians(readings.mean(axis=0), readings.std(axis=0, ddof=1) + 1e-9, len(rows))

    def experience(self, fit):
        return fit.steps

    def assess(self, fit, rows, start, stop, first):
        scores = ((rows[start:stop, self.channels] - fit.means) / fit.deviations).clip(-CLIP, CLIP)
        signals = silence(self.signals, stop - start).signals
        signals[:, self.signals.first_score :] = scores
        return Replay(signals, -(0.5 * scores**2 + np.log(fit.deviations)).sum(axis=1))

    def differ(self, context, run, evidence):
        nats = evidence.by_signal[self.signals.first_score :]
        changed = np.flatnonzero(nats >= min(CHANGED, nats.max())).tolist()
        return Difference(len(changed) / len(nats), [{"channel": channel} for channel in changed], tuple(changed))


class ToyDetector(Detector):
    model_for = staticmethod(lambda layout, settings: ToyModel)
