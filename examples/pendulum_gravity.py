"""Wrap a Gymnasium environment: python examples/pendulum_gravity.py [SERVER_URL]"""

import sys
import uuid

import gymnasium as gym

from scd import Detector
from scd_client import Client
from scd_client.gym import DetectChanges

detector = Client(sys.argv[1]).stream(f"pendulum-{uuid.uuid4().hex[:4]}") if sys.argv[1:] else Detector()
events = []
with DetectChanges(gym.make("Pendulum-v1"), detector) as env:
    env.action_space.seed(0)
    env.reset(seed=0)
    for gravity in (10.0, 4.0, 10.0):
        env.unwrapped.g = gravity
        for _ in range(3000):
            _, _, terminated, truncated, info = env.step(env.action_space.sample())
            events += info["scd"].events
            if terminated or truncated:
                env.reset()
    events += env.flush().events  # a server's last verdicts may still be on their way

for event in events:
    print(f"step {event.at}: {event.verdict}, now context {event.context}")
