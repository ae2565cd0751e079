"""The bet that a stored context is back: that errors are centred on its predictions, in the active context's scales.

A rival's own scales stay out of it, since they may be narrower just because it is older.
"""

import math

from scd.arrays import Floats, Singles
from scd.jit import lean
from scd.models.dynamics.prediction import Predictions
from scd.models.dynamics.signals import log_density
from scd.models.dynamics.trial import Hearing

IDLE = -0.02
"""What the bet gains on a step that tells the two apart no better than their own errors do."""

_MISS = 0.5  # scales, by which two fits of one world differ


@lean
def write_rival(own: Predictions, theirs: Predictions, log_units: Floats, hearing: Hearing, gains: Singles) -> None:
    """`log_units` has the logs of the rival's output spreads over the active context's."""
    for step in range(len(gains)):
        total = most = 0.0
        for output in range(len(log_units)):
            scale = hearing.optimism[output] * hearing.widening[output]
            z, log_ratio = own.errors[step, output] / scale, theirs.log_scales[step, output] + log_units[output]
            shift = z - theirs.errors[step, output] * math.exp(log_ratio - own.log_scales[step, output]) / scale
            if abs(shift) > _MISS:
                gain = log_density(z - shift + math.copysign(_MISS, shift), 1.0) - log_density(z, 1.0)
                total, most = total + hearing.tempering[output] * gain, max(most, hearing.caps[0, output])
        gains[step] = IDLE + math.sqrt(own.trust[step] * theirs.trust[step]) * min(max(total, -2 * most), most)
