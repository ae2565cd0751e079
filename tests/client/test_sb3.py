"""The callback, against Stable-Baselines3 itself. It needs the `sb3` extra, so the default run skips it."""

import gymnasium as gym
import numpy as np
import pytest

from tests.client.worlds import Ring, Witness

sb3 = pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")

from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize  # noqa: E402

from scd_client.sb3 import DetectChangesCallback  # noqa: E402


class Logged(gym.Wrapper):
    def __init__(self, log):
        super().__init__(gym.make("Pendulum-v1", max_episode_steps=20))
        self.log = log

    def reset(self, **options):
        self.state, info = self.env.reset(**options)
        return self.state, info

    def step(self, action):
        result = self.env.step(action)
        self.log.append([*self.state, *action, *result[0], *result[1:4]])
        self.state = result[0]
        return result


@pytest.mark.parametrize("algorithm", [sb3.A2C, sb3.DQN])
def test_reports_a_change_and_sends_the_true_transitions(algorithm):
    world, events = Ring(400), []
    callback = DetectChangesCallback(Witness(), events.append)
    model = algorithm("MlpPolicy", gym.wrappers.TimeLimit(world, 30), seed=0, learning_rate=0)
    model.learn(300, callback).learn(400, callback, reset_num_timesteps=False)
    assert callback.detector.moves() == world.log
    assert events == callback.events == callback.detector.events()
    assert events[0].at >= 400


@pytest.mark.parametrize("normalised", [False, True])
@pytest.mark.parametrize(("algorithm", "options"), [(sb3.PPO, {"n_steps": 32}), (sb3.SAC, {"learning_starts": 120})])
def test_sends_what_the_environment_saw(algorithm, options, normalised):
    log, callback = [], DetectChangesCallback(Witness(), check_every=10)
    env = DummyVecEnv([lambda: Logged(log)] * 2)
    model = algorithm("MlpPolicy", VecNormalize(env) if normalised else env, seed=0, **options)
    model.learn(128, callback)
    np.testing.assert_allclose([np.hstack(list(step.values())) for step in callback.detector.seen], log, atol=1e-5)


def test_an_ending_that_normalisation_clipped_is_left_out():
    log, callback = [], DetectChangesCallback(Witness())
    env = VecNormalize(DummyVecEnv([lambda: Logged(log)]), clip_obs=0.01)
    sb3.A2C("MlpPolicy", env, seed=0).learn(40, callback)
    assert (len(log), callback.detector.steps) == (40, 38)
