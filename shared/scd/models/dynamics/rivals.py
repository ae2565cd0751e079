"""The bet that a stored context is back: that errors are centred on its predictions, in the active context's scales.

A rival's own scales may be narrower just because it is older. They count only if much so, and if errors are noise.
"""

import math
from typing import NamedTuple

import numpy as np

from scd.arrays import Floats, Singles
from scd.jit import lean
from scd.models.dynamics.fit import Fit
from scd.models.dynamics.prediction import Predictions
from scd.models.dynamics.signals import log_density
from scd.models.dynamics.track import Hearing
from scd.saving.snapshot import kept

IDLE = -0.02
"""What the bet gains on a step that tells the two apart no better than their own errors do."""

# Two fits of one world differ by so many scales, and by more if the rival is much older.
_LEAST_MISS, _MISS_STEPS, _MISFIT_STEPS = 0.4, 500, 4000
_MISS_BY_TOLERANCE, _MISS_BY_FEEDBACK = 1.5, 1.2
_NARROWER, _WARY, _NARROWEST = 0.65, 1.2, 0.4
_NOISE, _ABOVE_TOLERANCE = 0.25, 4  # errors are the world's below this misfit, and above so many tolerances


@kept
class Rivalry(NamedTuple):
    """Between the active fit and that of a stored context. Arrays are by output."""

    bet: int
    context: int
    log_units: Floats
    misses: Singles
    narrowings: Singles
    """The scale that is bet on, over the active fit's."""

    @classmethod
    def of(cls, bet: int, context: int, fit: Fit, rival: Fit, feedback: Singles) -> "Rivalry":
        own, youth = fit.predictor, max(0.0, 1 / fit.steps - 1 / rival.steps)
        misses = _LEAST_MISS + (_MISS_STEPS + _MISFIT_STEPS * fit.track.misfit) * youth
        misses += _MISS_BY_TOLERANCE * own.head.tolerances / own.head.scales + _MISS_BY_FEEDBACK * feedback
        log_units, head = np.log(rival.predictor.outputs.spreads / own.outputs.spreads), own.head
        ratios = np.exp(log_units) * rival.predictor.head.scales / head.scales
        is_noise = (head.is_even > 0) & (fit.track.misfit < _NOISE) & (head.scales > _ABOVE_TOLERANCE * head.tolerances)
        narrowings = np.where(is_noise & (ratios < _NARROWER), np.maximum(_WARY * ratios, _NARROWEST), 1)
        return cls(bet, context, log_units, misses, narrowings.astype(np.float32))


@lean
def write_gains(rivalry: Rivalry, own: Predictions, theirs: Predictions, hearing: Hearing, signals: Singles) -> None:
    log_units, misses, gains = rivalry.log_units, rivalry.misses, signals[:, rivalry.bet]
    for step in range(len(gains)):
        total = most = 0.0
        for output in range(len(log_units)):
            scale = hearing.optimism[output] * hearing.widening[output]
            ratio = math.exp(theirs.log_scales[step, output] + log_units[output] - own.log_scales[step, output]) / scale
            z = own.errors[step, output] / scale
            shift = z - theirs.errors[step, output] * ratio
            miss, narrowing = misses[output], rivalry.narrowings[output]
            if abs(shift) > miss or narrowing < 1:
                moved = math.copysign(max(abs(shift) - miss, 0), shift)
                gain = log_density(z - moved, narrowing) - log_density(z, 1.0)
                gain *= own.clarity[step, output] * theirs.clarity[step, output]
                total, most = total + hearing.tempering[output] * gain, max(most, hearing.caps[0, output])
        gains[step] = IDLE + math.sqrt(own.trust[step] * theirs.trust[step]) * min(max(total, -2 * most), most)
