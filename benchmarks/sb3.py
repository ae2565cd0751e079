"""SAC on a pendulum whose torque reverses: alone, with the context memory's callback, and beside an oracle.

python -m benchmarks.sb3 [FIRST_SEED STOP_SEED]
"""

import io
import sys
import time
from collections import defaultdict
from functools import partial

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.timing import best_seconds
from scd import Event, Verdict
from scd_client.sb3 import ContextMemoryCallback
from scd_client.sb3.memory import ModelMemory

ENVS = 4
SCHEDULE = [(1, 12_000), (-1, 12_000), (1, 4000), (-1, 4000)]
"""The torque's sign, and steps. The last two entries are the returns."""
TARGET = 0.9


class Reversible(gym.ActionWrapper):
    sign = 1

    def action(self, action):
        return self.sign * action


def make_model(seed):
    env = make_vec_env("Pendulum-v1", ENVS, seed, wrapper_class=Reversible)
    return SAC("MlpPolicy", env, learning_rate=3e-3, gamma=0.98, policy_kwargs={"net_arch": [64, 64]}, seed=seed)


def play(model, sign, steps, callback=None):
    """The mean reward of the episodes that the model plays while it learns."""
    model.env.set_attr("sign", sign)
    earlier = len(model.env.get_attr("episode_returns")[0])
    model.learn(steps, callback, reset_num_timesteps=False)
    return np.mean([returns[earlier:] for returns in model.env.get_attr("episode_returns")])


def one_model(seed, callback=None):
    model = make_model(seed)
    return [play(model, sign, steps, callback) for sign, steps in SCHEDULE]


def oracle(seed):
    """Told of each change as it happens. It has a model for each sign, and the second starts as a copy of the first."""
    model = make_model(seed)
    models, rewards = {SCHEDULE[0][0]: model}, []
    for sign, steps in SCHEDULE:
        if sign not in models:
            model.save(saved := io.BytesIO())
            models[sign] = SAC.load(saved, model.env, seed=None)
        models[sign]._last_obs = model._last_obs  # no reset, so that all agents meet the same starts
        model = models[sign]
        rewards.append(play(model, sign, steps))
    return rewards


def time_switches(rows=1_000_000, late=100):
    """With SAC's default networks and a full buffer, beside one gradient step."""
    model = SAC("MlpPolicy", "Pendulum-v1", buffer_size=rows, seed=0).learn(200)
    model.replay_buffer.full = True
    memory, seconds = ModelMemory(model, 0, 0), []
    for number in range(1, 11):
        for _ in range(late):
            memory.note_step(memory.steps + 1)
            model.learn(1, reset_num_timesteps=False)
        verdict = Verdict.NEW_CONTEXT if number == 1 else Verdict.KNOWN_CONTEXT
        event = Event(number, verdict, memory.steps - 1, memory.steps - late, number % 2, memory.context)
        seconds.append(best_seconds(partial(memory.apply, event), rounds=1))
    step, checkpoint = best_seconds(lambda: model.train(1, model.batch_size)), best_seconds(memory.checkpoint)
    print(f"a gradient step takes {1000 * step:.1f} ms, and a checkpoint {checkpoint / step:.1f} times that")
    print(f"the slowest of {len(seconds)} switches takes {max(seconds) / step:.1f} times that")


def main(first=0, stop=5):
    torch.set_num_threads(1)
    time_switches()
    rewards, seconds = defaultdict(list), defaultdict(float)
    for seed in range(first, stop):
        callback = ContextMemoryCallback()
        agents = {"plain": one_model, "callback": partial(one_model, callback=callback), "oracle": oracle}
        for name, run in agents.items():
            started = time.process_time()
            rewards[name].append(run(seed))
            seconds[name] += time.process_time() - started
            print(f"seed {seed} {name:9}", *(f"{reward:7.0f}" for reward in rewards[name][-1]), flush=True)
        print("  events:", ", ".join(f"{event.at} {event.verdict} {event.context}" for event in callback.events))
    for name, runs in rewards.items():
        print(f"mean   {name:9}", *(f"{reward:7.0f}" for reward in np.mean(runs, axis=0)))
    plain, ours, best = (np.array(runs)[:, 2:].mean(axis=1) for runs in rewards.values())
    by_seed = ", ".join(f"{share:.0%}" for share in (ours - plain) / (best - plain))
    recovered = (ours - plain).sum() / (best - plain).sum()
    print(f"after a return, the callback recovers {recovered:.1%} of the gap (target {TARGET:.0%}); by seed {by_seed}")
    print(f"learning with the callback takes {seconds['callback'] / seconds['plain']:.2f}x the processor time")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
