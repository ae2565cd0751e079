"""The bet that a stored context is back: that errors are centred on its predictions, in the active context's scales.

A rival's own scales stay out of it, since they may be narrower just because it is older.
"""

import math

import numpy as np

from scd.arrays import Floats, Singles
from scd.jit import direct, lean
from scd.models.dynamics.fit import Fit
from scd.models.dynamics.prediction import Predictions
from scd.models.dynamics.signals import log_density
from scd.models.dynamics.trial import Hearing

IDLE = -0.02
"""What the bet gains on a step that tells the two apart no better than their own errors do."""

# Two fits of one world differ by so many scales, and by more if the rival is much older.
_LEAST_MISS, _MISS_STEPS, _MISFIT_STEPS = 0.4, 500, 4000
_MISS_BY_TOLERANCE, _MISS_BY_FEEDBACK = 1.5, 1.2


def rival_gains(fit: Fit, own: Predictions, rival: Fit, theirs: Predictions, feedback: Singles) -> Singles:
    gains, log_units = np.empty_like(own.trust), np.log(rival.predictor.outputs.spreads / fit.predictor.outputs.spreads)
    misses = _LEAST_MISS + (_MISS_STEPS + _MISFIT_STEPS * fit.trial.misfit) * max(0.0, 1 / fit.steps - 1 / rival.steps)
    misses += _MISS_BY_TOLERANCE * fit.predictor.head.tolerances / fit.predictor.head.scales
    misses += _MISS_BY_FEEDBACK * feedback
    direct(_write)(own, theirs, log_units, fit.hearing, misses, gains)
    return gains


@lean
def _write(
    own: Predictions,
    theirs: Predictions,
    log_units: Floats,
    hearing: Hearing,
    misses: Singles,
    gains: Singles,
) -> None:
    for step in range(len(gains)):
        total = most = 0.0
        for output in range(len(log_units)):
            scale = hearing.optimism[output] * hearing.widening[output]
            ratio = math.exp(theirs.log_scales[step, output] + log_units[output] - own.log_scales[step, output]) / scale
            z = own.errors[step, output] / scale
            shift = z - theirs.errors[step, output] * ratio
            miss = misses[output]
            if abs(shift) > miss:
                gain = log_density(z - shift + math.copysign(miss, shift), 1.0) - log_density(z, 1.0)
                gain *= own.clarity[step, output] * theirs.clarity[step, output]
                total, most = total + hearing.tempering[output] * gain, max(most, hearing.caps[0, output])
        gains[step] = IDLE + math.sqrt(own.trust[step] * theirs.trust[step]) * min(max(total, -2 * most), most)
