"""A policy for each context, within model.learn: python examples/sb3_context_memory.py

The cart's two buttons swap, and later swap back. Needs the sb3 extra.
"""

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

from scd_client.sb3 import ContextMemoryCallback


class SwappingButtons(gym.ActionWrapper):
    """Swaps at the given steps of this copy. The agent is not told."""

    def __init__(self, env, swaps):
        super().__init__(env)
        self.swaps, self.steps = swaps, 0

    def action(self, action):
        swapped = sum(step <= self.steps for step in self.swaps) % 2
        self.steps += 1
        return 1 - action if swapped else action


def carts(swaps):
    return make_vec_env("CartPole-v1", 8, seed=0, wrapper_class=lambda env: SwappingButtons(env, swaps))


callback = ContextMemoryCallback(on_event=lambda event: print(f"step {event.at}: {event.verdict} {event.context}"))
model = PPO("MlpPolicy", carts([1000, 3500]), n_steps=64, batch_size=256, learning_rate=2e-3, seed=0)
model.learn(30_000, callback)

for context in callback.contexts:
    with callback.using(context):  # model.save would go here
        plain, swapped = (evaluate_policy(model, carts(swaps), 8)[0] for swaps in ([], [0]))
    print(f"context {context} balances for {plain:.0f} steps, and for {swapped:.0f} with swapped buttons")
