"""Put your own learner in the context memory: python examples/own_learner.py

The lake's holes move, and later move back. The memory keeps one table of values for each lake.
"""

import gymnasium as gym
import numpy as np

from scd_client import ContextMemory, Learner
from scd_client.gym import DetectChanges

LAKES = {"A": ["SFFF", "FHFH", "FFFH", "HFFG"], "B": ["SFFF", "HHHF", "FFHF", "FHHG"]}
rng = np.random.default_rng(0)


class QLearner(Learner):
    def __init__(self):
        self.values = np.ones((16, 4))  # optimism makes it explore

    def act(self, state):
        return int(rng.integers(4) if rng.random() < 0.05 else self.values[state].argmax())

    def learn(self, state, action, reward, next_state, terminated, truncated):
        self.values[state, action] = reward + (0 if terminated else 0.9 * self.values[next_state].max())

    def forget(self, region):
        for cell in region:
            self.values[cell["state"], cell["action"]] = 1


def lake(name):
    return gym.make("FrozenLake-v1", desc=LAKES[name], is_slippery=False)


env, memory = DetectChanges(lake("A")), ContextMemory(QLearner())
for name in "ABAB":
    env.unwrapped.P = lake(name).unwrapped.P
    failures = 0
    for _ in range(150):
        state, _ = env.reset()
        terminated = truncated = False
        while not (terminated or truncated):
            action = memory.act(state)
            next_state, reward, terminated, truncated, info = env.step(action)
            memory.learn(state, action, reward, next_state, terminated, truncated)
            memory.follow(info["scd"])
            state = next_state
        failures += reward == 0
    print(f"lake {name}: context {memory.context}, {failures} of 150 episodes failed")
