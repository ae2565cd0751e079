"""One step of a pendulum of unit mass and length. The angle is 0 upright."""

import math

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, lean
from scd.steps import TERMINATED, TRUNCATED

Floats = NDArray[np.float64]

DT = 0.02
GRAVITY = 9.8
FRICTION = 0.01
MAX_TORQUE = 5.0
TORQUE_NOISE = 0.5
EPISODE_STEPS = 1000
BALANCED_STEPS = 500
BALANCED_HEIGHT = math.cos(math.pi / 4)

# The entries of a `body`: where it is, and then the conditions that it is in.
ANGLE, VELOCITY, CLOCK, STREAK, WIND, ARC_LOW, ARC_HIGH, AIM, SENSOR_NOISE = range(9)


@inlined
def wrap(angle: float) -> float:
    return (angle + math.pi) % (2 * math.pi) - math.pi


@lean
def observe(body: Floats, noise: Floats, state: Floats) -> None:
    clock = int(body[CLOCK])
    state[0] = wrap(body[ANGLE] + body[SENSOR_NOISE] * noise[clock, 1])
    state[1] = body[VELOCITY] + body[SENSOR_NOISE] * noise[clock, 2]


@lean
def swing(body: Floats, noise: Floats, torque: float, next_state: Floats) -> tuple[float, int]:
    """Equation 14 by semi-implicit Euler. Returns the reward and the flags.

    `noise` has a row of three standard normal draws for each tick of the clock, which must be below EPISODE_STEPS.
    """
    angle = body[ANGLE]
    torque = min(max(torque, -MAX_TORQUE), MAX_TORQUE) + TORQUE_NOISE * noise[int(body[CLOCK]), 0]
    if body[ARC_LOW] <= wrap(angle) <= body[ARC_HIGH]:
        torque += body[WIND] * math.cos(angle)
    body[VELOCITY] += DT * (GRAVITY * math.sin(angle) - FRICTION * body[VELOCITY] + torque)
    angle += DT * body[VELOCITY]
    body[ANGLE] = angle
    body[CLOCK] += 1
    body[STREAK] = body[STREAK] + 1 if math.cos(angle) > BALANCED_HEIGHT else 0
    observe(body, noise, next_state)
    if not -math.pi <= angle <= 3 * math.pi:
        return -1.0, TERMINATED
    # Success is a time limit too: the states that follow it are worth as much as ever.
    timed_out = body[STREAK] >= BALANCED_STEPS or body[CLOCK] >= EPISODE_STEPS
    return math.cos(angle - body[AIM]), TRUNCATED if timed_out else 0
