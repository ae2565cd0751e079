"""A module's normalised Gaussian networks: critic, forward model, local experience and deviation.

Equation numbers are the paper's. A module is one array, with a row of weights for each network. The model's action
bases, "less" and "more" torque, take a row each, so row MODEL + 2 * output + side predicts the rate of an output.
"""

import math

import numpy as np

from scd.jit import inlined, lean
from scd_client.pendulum.physics import DT, MAX_TORQUE, Floats, wrap

REWARD_HORIZON = 1.0  # T^r, in seconds like the next two
TRACE_HORIZON = 0.1  # T^e
NOISE_HORIZON = 1.0  # T^n
CRITIC_RATE = 5.0  # eta^V
MODEL_RATE = 20.0  # eta^f
EXPLORATION = 0.5  # epsilon
ACTION_COST = 0.1  # c
STABLE_EXPERIENCE = 100.0  # T^tau, in steps

SIDE = 9
BASES = SIDE * SIDE
ANGLE_SPACING = 2 * math.pi / SIDE
VELOCITY_SPACING = 5 * math.pi / (SIDE - 1)
ANGLE_CENTRES = ANGLE_SPACING * (np.arange(SIDE) - SIDE // 2)
VELOCITY_CENTRES = VELOCITY_SPACING * (np.arange(SIDE) - SIDE // 2)
CRITIC_WIDTH, MODEL_WIDTH = 0.7, 1.0  # deviations, in spacings

CRITIC, TRACE, MODEL, VARIANCE, EXPERIENCE, MODULE_ROWS = 0, 1, 2, 6, 10, 12
FIRST_VARIANCE, FIRST_EXPERIENCE = 25.0, 1.0

# The rows of a state's features. FACTORS is working space for the bases of each dimension and their slopes.
CRITIC_BASES, ANGLE_SLOPES, VELOCITY_SLOPES, MODEL_BASES, FACTORS, FEATURE_ROWS = range(6)


def blank_module() -> Floats:
    module = np.zeros((MODULE_ROWS, BASES))
    module[VARIANCE:EXPERIENCE], module[EXPERIENCE:] = FIRST_VARIANCE, FIRST_EXPERIENCE
    return module


@lean
def _factor(value: float, periodic: bool, width: float, out: Floats) -> None:
    """One dimension's normalised bases in out[:SIDE], and their derivatives in the next SIDE entries."""
    deviation = width * (ANGLE_SPACING if periodic else VELOCITY_SPACING)
    # Far outside the grid every Gaussian would underflow, while the outermost basis is 1 long before.
    value = min(max(value, -40.0), 40.0)
    total = mean_slope = 0.0
    for i in range(SIDE):
        distance = value - (ANGLE_CENTRES[i] if periodic else VELOCITY_CENTRES[i])
        if periodic and abs(distance) > math.pi:
            distance -= math.copysign(2 * math.pi, distance)
        slope = -distance / deviation**2
        out[i], out[SIDE + i] = math.exp(0.5 * distance * slope), slope
        total += out[i]
        mean_slope += out[i] * slope
    for i in range(SIDE):
        out[i] /= total
        out[SIDE + i] = out[i] * (out[SIDE + i] - mean_slope / total)


@lean
def featurize(state: Floats, features: Floats) -> None:
    angle, velocity = features[FACTORS, : 2 * SIDE], features[FACTORS, 2 * SIDE :]
    for row, width in ((MODEL_BASES, MODEL_WIDTH), (CRITIC_BASES, CRITIC_WIDTH)):
        for dimension in range(2):
            _factor(state[dimension], dimension == 0, width, velocity if dimension else angle)
        for i in range(SIDE):
            for j in range(SIDE):
                features[row, i * SIDE + j] = angle[i] * velocity[j]
    for i in range(SIDE):
        for j in range(SIDE):
            features[ANGLE_SLOPES, i * SIDE + j] = angle[SIDE + i] * velocity[j]
            features[VELOCITY_SLOPES, i * SIDE + j] = angle[i] * velocity[SIDE + j]


@lean
def choose_torque(module: Floats, here: Floats, wander: Floats, draw: float) -> float:
    """Equation 3. `wander[0]` is the low-pass exploration noise n, which a standard normal `draw` moves on."""
    value = angle_slope = velocity_slope = angle_gain = velocity_gain = 0.0
    for k in range(BASES):
        value += module[CRITIC, k] * here[CRITIC_BASES, k]
        angle_slope += module[CRITIC, k] * here[ANGLE_SLOPES, k]
        velocity_slope += module[CRITIC, k] * here[VELOCITY_SLOPES, k]
        angle_gain += (module[MODEL + 1, k] - module[MODEL, k]) * here[MODEL_BASES, k]
        velocity_gain += (module[MODEL + 3, k] - module[MODEL + 2, k]) * here[MODEL_BASES, k]
    noise = wander[0] * (1 - DT / NOISE_HORIZON) + math.sqrt(2 * DT / NOISE_HORIZON) * draw
    wander[0] = min(max(noise, -1.0), 1.0)
    greedy = (angle_slope * angle_gain + velocity_slope * velocity_gain) / (2 * MAX_TORQUE * ACTION_COST)
    return MAX_TORQUE * math.tanh(greedy + EXPLORATION * min(max(1 - value, 0.0), 1.0) * wander[0])


@inlined
def share_of_more(torque: float) -> float:
    """The action basis "more torque". The other is 1 minus this."""
    return (1 + math.tanh(torque / MAX_TORQUE)) / 2


@lean
def surprise(module: Floats, here: Floats, more: float, state: Floats, after: Floats) -> tuple[float, float, float]:
    """The errors of the predicted rates of angle and velocity (equation 1), and the local stability (9 and 10)."""
    angle_rate = velocity_rate = experience = 0.0
    for k in range(BASES):
        low, high = (1 - more) * here[MODEL_BASES, k], more * here[MODEL_BASES, k]
        angle_rate += module[MODEL, k] * low + module[MODEL + 1, k] * high
        velocity_rate += module[MODEL + 2, k] * low + module[MODEL + 3, k] * high
        experience += module[EXPERIENCE, k] * low + module[EXPERIENCE + 1, k] * high
    stability = 1 - 1 / (1 + 2 * experience / STABLE_EXPERIENCE)
    return wrap(after[0] - state[0]) / DT - angle_rate, (after[1] - state[1]) / DT - velocity_rate, stability


@lean
def adjust_model(module: Floats, here: Floats, torque: float, state: Floats, after: Floats, plasticity: float) -> None:
    """Equations 4, 11 and 13. The learning rate falls no lower than `plasticity` times its first value."""
    more = share_of_more(torque)
    angle_error, velocity_error, stability = surprise(module, here, more, state, after)
    rate = DT * MODEL_RATE * max(1 - stability, plasticity)
    for side in range(2):
        share = more if side else 1 - more
        for k in range(BASES):
            module[EXPERIENCE + side, k] += share * here[MODEL_BASES, k]
        for output in range(2):
            error, row = velocity_error if output else angle_error, 2 * output + side
            weights, variances, experience = module[MODEL + row], module[VARIANCE + row], module[EXPERIENCE + side]
            for k in range(BASES):
                basis = share * here[MODEL_BASES, k]
                weights[k] += rate * error * basis
                variances[k] += (error * error - variances[k]) * basis / experience[k]


@lean
def adjust_critic(module: Floats, here: Floats, there: Floats, reward: float, failed: bool) -> None:
    """Equations 2, 5 and 6."""
    value = next_value = 0.0
    for k in range(BASES):
        value += module[CRITIC, k] * here[CRITIC_BASES, k]
        next_value += module[CRITIC, k] * there[CRITIC_BASES, k]
    if failed:
        next_value = -1.0
    error = reward + REWARD_HORIZON * (next_value - value) / DT - next_value
    for k in range(BASES):
        module[TRACE, k] += DT / TRACE_HORIZON * (here[CRITIC_BASES, k] - module[TRACE, k])
        module[CRITIC, k] += DT * CRITIC_RATE * error * module[TRACE, k]
