"""Fits a world that no short polynomial follows: trains its network a little further, and solves for the head."""

from itertools import combinations_with_replacement

import numpy as np

from scd.models.dynamics.design import HIDDEN, Design
from scd.models.dynamics.head import solved
from scd.models.dynamics.inputs import USUAL_REACH, table_of
from scd.models.dynamics.lesson import Lesson
from scd.models.dynamics.network import MINIBATCH, trained, untrained
from scd.models.dynamics.predictor import Predictor, Solution
from scd.models.dynamics.track import TrackRecord

_MINIBATCHES, _MINIBATCHES_IF_POOR = 64, 200
_POOR, _TRAINED = 0.15, 12_000  # a misfit, and the minibatches after which more of them will not mend it
_STEEP = 2.5  # over the root of an output's scale
_DECAY = 0.6  # over the root of the steps


def minibatches_for(steps: int, so_far: int, track: TrackRecord, design: Design) -> int:
    is_poor = design.is_dense and (not so_far or (track.misfit.max() > _POOR and so_far < _TRAINED))
    return min(_MINIBATCHES_IF_POOR, steps // 3) if is_poor else min(_MINIBATCHES, steps // 4)


def by_network(
    lesson: Lesson, earlier: Predictor | None, minibatches: range, design: Design, random: np.random.Generator
) -> Solution:
    (count, width), targets, some = lesson.steps.inputs.shape, lesson.targets, lesson.some
    pairs = table_of(combinations_with_replacement(range(width * design.is_dense), 2))
    inputs = lesson.inputs._replace(reach=USUAL_REACH, boxes=lesson.inputs.boxes[:0], terms=pairs)
    seen = inputs.features(lesson.steps.inputs).astype(np.float32, order="C")
    if earlier:
        network = earlier.network
    else:
        network = untrained(seen.shape[1], HIDDEN, len(lesson.outputs.spreads), random)
        network, *_ = solved(network, seen[some], targets[some], count)
    # Half of each minibatch is from the latest quarter, where a policy that drifts has got to.
    half, reached = min(MINIBATCH, count) // 2, np.cumsum(lesson.rarity)
    lots = random.uniform([0, reached[count * 3 // 4]] * half, reached[-1], (len(minibatches), 2 * half))
    picks, rate = reached.searchsorted(lots), design.rate / (1 + minibatches.start / 2000) ** 0.5
    network = trained(network, seen[picks], targets[picks], rate, design.is_dense * _DECAY / count**0.5)
    network, head, errors, scales = solved(network, seen[some], targets[some], count)
    steepness = np.float32(head.exposure * design.is_dense * _STEEP) * np.sqrt(head.scales)
    return Solution(inputs, network, head._replace(steepness=steepness), errors, scales)
