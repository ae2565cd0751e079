"""Turns a fit's errors into signals."""

import math
from typing import NamedTuple

from scd.arrays import Floats, Singles, clipped, quick_log, signed, single
from scd.evidence.log import FLAGS
from scd.jit import inlined, lean
from scd.models.dynamics.endings import ending_gain
from scd.models.dynamics.head import OUTLIER, Head
from scd.models.dynamics.network import FREEDOM, LEAST_LOG_SCALE
from scd.models.dynamics.prediction import Predictions
from scd.models.dynamics.track import GROSS, Hearing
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
_LEAST_NOISE, _USUAL_SCALE = LEAST_LOG_SCALE + 1.5, 0.15  # log scales: where noise can be seen to shrink
_IDLE = -0.1
_BLUNT_CLIP = 1.5  # scales; and twice that for a sharp output
_BLUNT_REACH, _REACH_BY_SHARPNESS, _ACTION_REACH = 0.9, 0.5, 1.5  # spreads, at which an error's factor is held
_ANY_ENDING = 0.02  # a chance, lest one ending decide between contexts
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
def _write_bets(
    found: Predictions, step: int, output: int, z: float, head: Head, hearing: Hearing, bets: Singles
) -> float:
    """Returns this output's part of the bet that all errors are larger."""
    trust, tempering, (jolt_cap, gross_cap) = found.trust[step], hearing.tempering[output], hearing.caps[:, output]
    size = max(0.0, abs(z) - _OWN_ERROR * (1 - found.clarity[step, output]))
    cap, usual = max(jolt_cap, gross_cap * (size > GROSS)), log_density(size, 1.0)
    bets[WIDER] = trust * min(tempering * (log_density(size, _WIDER) - usual), cap)
    bets[JOLTS] = trust * tempering * (cap * (size > hearing.jolt) - hearing.jolt_toll[output])

    error, log_scale = found.errors[step, output], found.log_scales[step, output]
    is_usual = log_scale > _LEAST_NOISE and abs(log_scale - quick_log(head.scales[output])) < _USUAL_SCALE
    narrower = log_density(error, _NARROWER) - log_density(error, 1.0) - _NARROWER_TOLL * (1 + head.exposure)
    bets[NARROWER] = found.motion[step] * narrower if hearing.is_noise[output] and is_usual and trust == 1 else _IDLE
    return float(min(tempering * (log_density(size, _ALL_WIDER) - usual), jolt_cap))


@inlined
def _write_scores(
    found: Predictions,
    step: int,
    output: int,
    z: float,
    head: Head,
    hearing: Hearing,
    factors: Factors,
    scores: Singles,
) -> None:
    trust, tempering, sharpness = found.trust[step], hearing.tempering[output], hearing.sharpness[output]
    tempered, reach = math.sqrt(tempering) * z, _BLUNT_REACH + _REACH_BY_SHARPNESS * sharpness
    score = math.sqrt(trust) * clipped(tempered, _BLUNT_CLIP * (1 + sharpness)) * (abs(tempered) < OUTLIER)
    score = score * found.clarity[step, output] if trust > LEAST_TRUST else math.nan
    moved, (centre, per_spread) = score * math.sqrt(found.motion[step]), head.effects[:, output]
    scores[SHIFT] = clipped(moved, _MOST_SCORE)
    scores[GAIN] = clipped(moved * clipped((found.means[step, output] - centre) * per_spread, reach), _MOST_SCORE)
    for state in range(factors.states):
        scores[BY_INPUT + state] = clipped(moved * clipped(found.states[step, state], reach), _MOST_SCORE)
    # No error of a fit goes with random actions, so those need no tempering.
    score, actions = score * tempering ** ((hearing.habit - 1) / 2), found.actions.shape[1]
    for group in range(factors.groups):
        push = 0.0
        for action in range(group, actions, factors.groups):
            push += found.actions[step, action]
        push = clipped(push * math.sqrt(factors.groups / actions), _ACTION_REACH)
        scores[BY_INPUT + factors.states + group] = clipped(score * push, _MOST_SCORE)


@lean
def write_signals(
    found: Predictions, head: Head, hearing: Hearing, rows: Floats, factors: Factors, signals: Singles, fits: Floats
) -> None:
    """`fits` gets the log-likelihood of each output, and last that of the ending."""
    (steps, outputs), each = found.errors.shape, BY_INPUT + factors.states + factors.groups
    for step in range(steps):
        out, trust, all_wider, least_clarity = signals[step], found.trust[step], 0.0, 1.0
        for output in range(outputs):
            error, optimism = found.errors[step, output], hearing.optimism[output]
            fits[step, output] = (
                log_density(error / optimism, 1.0) - found.log_scales[step, output] - quick_log(optimism)
            )
            z = error * math.sqrt(trust) / (optimism * hearing.widening[output])
            all_wider += _write_bets(found, step, output, z, head, hearing, out[output * BETS :])
            _write_scores(found, step, output, z, head, hearing, factors, out[len(out) - (outputs - output) * each :])
            least_clarity = min(least_clarity, found.clarity[step, output])
        out[outputs * BETS + ALL_WIDER] = trust * all_wider / math.sqrt(outputs)
        chance, ended = found.ending[step], signed(rows[step, FLAGS]) & TERMINATED
        out[outputs * BETS + ENDINGS] = ending_gain(chance, ended, head.ending_rate) * trust * least_clarity
        fits[step, outputs] = math.log(_ANY_ENDING + (chance if ended else 1 - chance))
