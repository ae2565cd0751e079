"""How far a fit's scores can be trusted, since it was made from few readings and the channel may move on."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.arrays import Floats, Records
from scd.models.series.features import FAR, LEVEL, MISSING, OUTER, RARITY
from scd.models.series.fit import NUMBERS
from scd.saving.snapshot import kept

_PHASE = 300  # steps in which a smooth signal may have shown only one phase of a cycle
_YOUNG_DOUBT = 2.0  # of a young baseline that moves, or may. Stark changes still show as far readings
_FAR_DOUBT, _MOVING_FAR_DOUBT = 0.4, 1.5  # a range is learned sooner than a mean, unless its baseline moves
_SMOOTH_FAR_DOUBT = 3.0  # and a smooth young channel has been through only a part of its range
_SKEW_DOUBT, _MOST_SKEW = 3.0, 2.0  # a skewed channel has shown few of the bursts that set its features' means
_SKEW_BY_CHANCE = 12.0  # its square, shared among the readings
_SKEW_SLACK = 0.05  # a unit of skew: its sums climb faster than those of Gaussian scores
_OUTER_SLACK = 0.2  # the height of a real cycle wanders
_MOST_TURN = 0.7  # in units of noise. A sharper turn is a change of trend
_HANDICAP, _YOUNG_HANDICAP = 0.03, 10.0  # nats a step, and shared among the steps of each channel's fit


@kept
class Doubts(NamedTuple):
    experience: Floats
    """How many independent steps each score rests on."""
    slack: Floats
    """How far from 0 each score's mean may lie while the context holds."""
    handicap: float
    """The nats a step that a rival may win while it holds."""

    @classmethod
    def of(cls, channels: Records, features: int, steps: int) -> "Doubts":
        counts = np.maximum(channels["count"], 1)
        skew = np.sqrt((channels["skew"] ** 2 - _SKEW_BY_CHANCE / counts).clip(0, _MOST_SKEW**2))
        # A wandering channel may go back the way that it came, as a slow cycle does.
        wanders = channels["averaged"] > 0
        turn = np.minimum(2 * np.abs(channels["offset"]) / channels["noise"], _MOST_TURN) * wanders
        slack = (_SKEW_SLACK * skew)[:, None].repeat(features, axis=1)
        slack[:, OUTER] = _OUTER_SLACK
        slack[:, LEVEL] += channels["creep"] / channels["noise"] + turn
        experience = _experience(channels, features, counts) / (1 + _SKEW_DOUBT * skew[:, None] ** 2)
        experience[:, MISSING] = steps
        handicap = _HANDICAP + len(channels) * _YOUNG_HANDICAP / steps + 0.5 * float((turn * turn).sum())
        return cls(experience.ravel(), slack.ravel(), handicap)


def moving(channels: Records) -> NDArray[np.bool_]:
    """Whether each channel's baseline is."""
    return np.asarray((channels["slope"] != 0) | (channels["averaged"] > 0))


def _experience(channels: Records, features: int, counts: Floats) -> Floats:
    young, moves = 1 / (1 + (counts / _PHASE) ** 2), moving(channels)
    youth = 1 + (channels["smoothness"] - 1) * young
    youth = np.maximum(youth, youth.mean())  # one that looks calm among smooth ones may be too young to show it
    memory, leaning = (part[:, None].repeat(features, axis=1) for part in (youth, channels["leaning"]))
    memory[:, RARITY] = np.maximum(youth, channels["memory"])
    leaning[:, [LEVEL, FAR]] *= moves[:, None]  # a level's creep is in their slack and margin instead
    doubt = 1 + _YOUNG_DOUBT * young[:, None] * (moves[:, None] | (leaning > 0))
    doubt[:, FAR] = np.where(moves, _MOVING_FAR_DOUBT, np.where(channels["sort"] == NUMBERS, _FAR_DOUBT, 1))
    doubt[:, FAR] *= 1 + _SMOOTH_FAR_DOUBT * young * (1 - 1 / channels["smoothness"])
    return np.asarray(counts[:, None] / ((memory + leaning) * doubt))
