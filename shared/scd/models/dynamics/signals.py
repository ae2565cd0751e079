"""Turns a fit's errors into signals."""

import math
from typing import NamedTuple

from scd.arrays import Floats, Singles, quick_log, signed, single
from scd.evidence.log import FLAGS
from scd.jit import inlined, lean
from scd.models.dynamics.endings import ending_gain
from scd.models.dynamics.head import OUTLIER, Head
from scd.models.dynamics.network import FREEDOM, LEAST_LOG_SCALE
from scd.models.dynamics.prediction import Predictions
from scd.models.dynamics.trial import GROSS, Hearing
from scd.saving.snapshot import kept
from scd.steps import TERMINATED

WIDER, JOLTS, NARROWER = range(BETS := 3)
"""Each output's bets: that its errors are larger; that some are outliers; that they are smaller."""
ALL_WIDER, ENDINGS = range(2)
"""The bets after those: that all outputs' errors are a little larger; that episodes end in other places."""
SHIFT, GAIN, BY_INPUT = range(3)
"""Each output's scores: its error; that times its predicted mean; and that times each of the `Factors`."""
LEAST_TRUST = 0.1

_WIDER, _ALL_WIDER, _NARROWER = 2.5, 1.6, 0.25  # scales
_NARROWER_TOLL = 0.4  # a fit's scale errs on the wide side, and twice as far if the fit is bent
_OWN_ERROR = 2.5  # scales, where all of an error is the fit's own
_MOST_SCORE = 2.0  # so that the few steps of one rare place, where the fit errs, are no alarm


@kept
class Factors(NamedTuple):
    """How many states, and then how many groups of actions, each error is multiplied by."""

    states: int
    groups: int


@inlined
def log_density(z: float, scale: float) -> float:
    """Of Student's t, less a constant."""
    excess = quick_log(single(1 + z * z / (FREEDOM * scale * scale)))
    return -(FREEDOM + 1) / 2 * excess - math.log(scale)


@inlined
def _bet(hearing: Hearing, output: int, z: float, trust: float, bets: Singles) -> None:
    cap = max(hearing.caps[0, output], hearing.caps[1, output] * (abs(z) > GROSS))
    gain = log_density(z, _WIDER) - log_density(z, 1.0)
    bets[WIDER] = trust * min(hearing.tempering[output] * gain, cap)
    bets[JOLTS] = trust * hearing.tempering[output] * (cap * (abs(z) > hearing.jolt) - hearing.jolt_toll[output])


@lean
def write_signals(
    found: Predictions,
    head: Head,
    hearing: Hearing,
    rows: Floats,
    start: int,
    factors: Factors,
    signals: Singles,
    fits: Floats,
) -> None:
    """`fits` gets the log-likelihood of each output, and last that of the ending."""
    (steps, outputs), actions, (states, groups) = found.errors.shape, found.actions.shape[1], factors
    scores = BY_INPUT + states + groups
    for step in range(steps):
        out, trust = signals[step], found.trust[step]
        root = math.sqrt(trust)
        all_wider, least_clarity = 0.0, 1.0
        for output in range(outputs):
            error, log_scale = found.errors[step, output], found.log_scales[step, output]
            optimism, sharpness = hearing.optimism[output], hearing.sharpness[output]
            fits[step, output] = log_density(error / optimism, 1.0) - log_scale - quick_log(optimism)

            z, bets = error * root / (optimism * hearing.widening[output]), out[output * BETS :]
            least_clarity = min(least_clarity, found.clarity[step, output])
            excess = max(0.0, abs(z) - _OWN_ERROR * (1 - found.clarity[step, output]))
            _bet(hearing, output, excess, trust, bets)
            wider = hearing.tempering[output] * (log_density(excess, _ALL_WIDER) - log_density(excess, 1.0))
            all_wider += min(wider, hearing.caps[0, output])
            is_usual = log_scale > LEAST_LOG_SCALE + 1.5 and abs(log_scale - quick_log(head.scales[output])) < 0.15
            narrower = log_density(error, _NARROWER) - log_density(error, 1.0) - _NARROWER_TOLL * (1 + head.exposure)
            bets[NARROWER] = (
                found.motion[step] * narrower if hearing.is_noise[output] and is_usual and trust == 1 else -0.1
            )

            clip, reach = 1.5 * (1 + sharpness), 0.9 + 0.5 * sharpness
            tempered = math.sqrt(hearing.tempering[output]) * z
            score = root * min(max(tempered, -clip), clip) * (abs(tempered) < OUTLIER)
            score = score * found.clarity[step, output] if trust > LEAST_TRUST else math.nan
            effect = (found.means[step, output] - head.effects[0, output]) * head.effects[1, output]
            mine = out[len(out) - (outputs - output) * scores :]
            moved = score * math.sqrt(found.motion[step])
            mine[SHIFT], mine[GAIN] = moved, moved * min(max(effect, -reach), reach)
            for state in range(states):
                mine[BY_INPUT + state] = moved * min(max(found.states[step, state], -reach), reach)
            score *= hearing.tempering[output] ** ((hearing.habit - 1) / 2)
            for group in range(groups):
                push = 0.0
                for action in range(group, actions, groups):
                    push += found.actions[step, action]
                mine[BY_INPUT + states + group] = score * min(max(push * math.sqrt(groups / actions), -1.5), 1.5)
            for index in range(scores):
                if abs(mine[index]) > _MOST_SCORE:
                    mine[index] = math.copysign(_MOST_SCORE, mine[index])
        out[outputs * BETS + ALL_WIDER] = trust * all_wider / math.sqrt(outputs)
        chance, ended = found.ending[step], signed(rows[start + step, FLAGS]) & TERMINATED
        out[outputs * BETS + ENDINGS] = ending_gain(chance, ended, head.ending_rate) * trust * least_clarity
        fits[step, outputs] = math.log(0.02 + (chance if ended else 1 - chance))
