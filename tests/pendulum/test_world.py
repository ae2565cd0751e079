import math
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from scd import InvalidInput
from scd_client.experiments.pendulum import CONTEXTS, schedule
from scd_client.pendulum import physics
from scd_client.pendulum.world import Conditions, WindyPendulum
from scd_client.worlds.schedule import Scheduled


def swing(world, policy, seed=None, steps=1000):
    state, _ = world.reset(seed=seed)
    rows = []
    for _ in range(steps):
        state, reward, terminated, truncated, info = world.step(np.array([policy(*state)]))
        rows.append((*state, reward))
        if terminated or truncated:
            break
    return rows, terminated, truncated, info


def pump(angle, velocity):
    return math.copysign(5, velocity)


@pytest.mark.filterwarnings("ignore:.*(symmetric and normalized|different from the unwrapped)")
@pytest.mark.parametrize("world", [WindyPendulum(Conditions(wind=3, sensor_noise=0.05)), schedule("flip", 50)])
def test_gymnasium_accepts_it(world):
    check_env(world, skip_render_check=True)


def test_it_obeys_equation_14():
    world = WindyPendulum(Conditions(wind=3))
    rows, *_ = swing(world, lambda *_: 9.0, seed=0, steps=100)
    angle, velocity = math.pi, 0.0
    for row, draws in zip(rows, world.noise, strict=False):
        velocity += 0.02 * (-0.01 * velocity + 9.8 * math.sin(angle) + 5 + 0.5 * draws[0] + 3 * math.cos(angle))
        angle += 0.02 * velocity
        assert row == pytest.approx((math.remainder(angle, math.tau), velocity, math.cos(angle)))


@pytest.mark.parametrize("scenario", CONTEXTS)
def test_every_scheduled_change_alters_the_trajectory(scenario):
    def episodes(segments):
        world = Scheduled(WindyPendulum(), segments)
        return [swing(world, pump, None if index else 0, 150)[0] for index in range(len(segments))]

    segments = schedule(scenario, episodes=1).segments
    changed = episodes(segments)
    for index in range(1, len(segments)):
        twin = episodes([*segments[:index], replace(segments[index], setting=segments[index - 1].setting)])
        assert twin[:index] == changed[:index] and twin[index] != changed[index]


def test_turning_too_far_fails():
    rows, terminated, truncated, info = swing(WindyPendulum(), pump, seed=0)
    assert (rows[-1][2], terminated, truncated, info) == (-1, True, False, {"is_success": False})


def test_ten_seconds_upright_succeed():
    world = WindyPendulum()
    state, _ = world.reset(seed=0)
    world.body[physics.ANGLE] = state[0] = 0
    for step in range(500):
        state, _, terminated, truncated, info = world.step([-30 * state[0] - 8 * state[1]])
        assert not terminated and truncated == info["is_success"] == (step == 499)


def test_an_episode_lasts_twenty_seconds_and_then_needs_a_reset():
    world = WindyPendulum()
    rows, terminated, truncated, info = swing(world, lambda *_: 0.0, seed=0, steps=2000)
    assert (len(rows), terminated, truncated, info["is_success"]) == (1000, False, True, False)
    with pytest.raises(gym.error.ResetNeeded):
        world.step([0.0])


@pytest.mark.parametrize("action", [[math.nan], [1.0, 2.0]])
def test_a_bad_torque_is_refused(action):
    world = WindyPendulum()
    world.reset(seed=0)
    with pytest.raises(InvalidInput, match="one finite torque"):
        world.step(action)
