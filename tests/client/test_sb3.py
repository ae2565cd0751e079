"""What the callback sends, under Stable-Baselines3 itself."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.wrappers import TransformObservation

from tests.client.worlds import Ring, Witness

sb3 = pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")

from stable_baselines3.common.callbacks import EvalCallback  # noqa: E402
from stable_baselines3.common.env_util import make_vec_env  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize  # noqa: E402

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


@pytest.mark.parametrize("stacked", [False, True])
@pytest.mark.parametrize("keyed", [False, True])
def test_endings_are_exact_whatever_normalising_and_stacking_do_to_them(keyed, stacked):
    world, box = Ring(), gym.spaces.Box(0, 11, (1,), int)
    if keyed:
        seen = TransformObservation(world, lambda state: {"at": np.array([state])}, gym.spaces.Dict(at=box))
    else:
        seen = TransformObservation(world, lambda state: np.array([state]), box)
    env = VecNormalize(DummyVecEnv([lambda: gym.wrappers.TimeLimit(seen, 9)]), clip_obs=1)
    callback = DetectChangesCallback(Witness())
    policy = "MultiInputPolicy" if keyed else "MlpPolicy"
    sb3.A2C(policy, VecFrameStack(env, 3) if stacked else env, n_steps=100, seed=0).learn(200, callback)
    assert callback.detector.moves() == [([state], action, [reached]) for state, action, reached in world.log]


def test_goes_with_evaluation_and_saving_under_normalisation(tmp_path):
    env, other = (VecNormalize(make_vec_env("CartPole-v1", seed=0)) for _ in range(2))
    callback = DetectChangesCallback()
    sb3.A2C("MlpPolicy", env, seed=0).learn(40, [EvalCallback(other, n_eval_episodes=1, eval_freq=20), callback])
    env.save(tmp_path / "statistics")
    assert callback.detector.steps == 40
    assert VecNormalize.load(tmp_path / "statistics", other.venv).obs_rms.count == env.obs_rms.count
