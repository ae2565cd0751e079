"""Whole ten-segment runs in 100x100 rooms, beside as many steps of Gymnasium's FrozenLake; `hrl` beside flat."""

import time

import gymnasium as gym
import numpy as np

from scd_client.experiments.options import Options
from scd_client.experiments.rooms import Rooms
from scd_client.experiments.runner import plan, play

TARGET = 2
HIERARCHY_TARGET = 3
ROUNDS = 2


def lake_seconds(steps):
    world, actions = gym.make("FrozenLake-v1"), np.random.default_rng(0).integers(4, size=steps).tolist()
    world.reset(seed=0)
    start = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = world.step(action)
        if terminated or truncated:
            world.reset()
    return time.process_time() - start


def timed_run(experiment, scenario, agent, check_every=None):
    """Its seconds, making the maps included, and its steps."""
    (trial,) = plan(experiment, [0], [scenario], [agent], check_every)
    start = time.process_time()
    run = play(experiment, trial)
    return time.process_time() - start, sum(row["steps"] for row in run.episodes)


def main():
    timed_run(Rooms(), "walls", "verdicts")
    print(f"{'agent':12}{'check_every':>12}{'steps':>10}{'seconds':>9}{'FrozenLake':>12}{'ratio':>7}")
    default = Rooms.check_every
    for agent, check_every in (("union", default), ("verdicts", 4), ("verdicts", default), ("verdicts", 64)):
        seconds, steps = min(timed_run(Rooms(), "large", agent, check_every) for _ in range(ROUNDS))
        peer = min(lake_seconds(steps) for _ in range(ROUNDS))
        target = f"  (target: at most {TARGET})" if (agent, check_every) == ("verdicts", default) else ""
        print(f"{agent:12}{check_every:12}{steps:10,}{seconds:9.2f}{peer:12.2f}{seconds / peer:7.2f}{target}")
    timed_run(Options(), "step_cost_30", "hrl")
    flat, hrl = (
        min(timed_run(Options(), "step_cost_300", agent)[0] for _ in range(ROUNDS)) for agent in Options.agents
    )
    print(f"step_cost_300: flat {flat:.2f} s, hrl {hrl:.2f} s, {hrl / flat:.2f}x  (target: at most {HIERARCHY_TARGET})")


if __name__ == "__main__":
    main()
