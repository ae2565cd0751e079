"""The pendulum's world and learner together, beside Gymnasium's Pendulum-v1 `step` alone."""

import time

import gymnasium as gym
import numpy as np

from scd_client.experiments.pendulum import Pendulum
from scd_client.experiments.runner import plan, play

TARGET = 2


def gymnasium_rate(steps=20_000):
    world, torque = gym.make("Pendulum-v1").unwrapped, np.zeros(1, np.float32)
    world.reset(seed=0)
    start = time.process_time()
    for _ in range(steps):
        world.step(torque)
    return steps / (time.process_time() - start)


def agent_rate(agent):
    (trial,) = plan(Pendulum(), [0], ["flip"], [agent], options={"episodes": 50})
    start = time.process_time()
    run = play(Pendulum(), trial)
    return sum(row["steps"] for row in run.episodes) / (time.process_time() - start)


def main():
    peer = max(gymnasium_rate() for _ in range(3))
    print(f"{'Pendulum-v1 step alone':32}{peer:>12,.0f} steps/s")
    for agent in Pendulum.agents:
        rate = max(agent_rate(agent) for _ in range(3))
        target = f"  (target {TARGET}x)" if agent == "single" else ""
        print(f"{'world and agent: ' + agent:32}{rate:>12,.0f} steps/s {rate / peer:6.1f}x{target}")


if __name__ == "__main__":
    main()
