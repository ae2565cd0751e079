"""What detecting costs on HalfCheetah, beside the robot's own `step`; and at 256 dimensions. All in processor time."""

import time

import numpy as np

from benchmarks.continuous import in_batches, one_by_one
from benchmarks.continuous_worlds import NAMES, linear
from benchmarks.robot_streams import CHEETAH, random_actions, recorded
from benchmarks.timing import best_seconds
from scd import Detector

LONGEST_UPDATE = 0.020  # seconds
ROUNDS = 3


def step_seconds(robot, actions):
    env = robot.make()

    def play():
        env.reset(seed=0)
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return best_seconds(play, ROUNDS) / len(actions)


def timed_updates(stream):
    """The seconds that each `update` took, and whether it gave a verdict."""
    update, seconds, verdicts = Detector().update, [], []
    columns = (stream.columns[name] for name in NAMES)
    for state, action, reward, following, terminated, truncated in zip(*columns, strict=True):
        started = time.process_time()
        report = update(
            action, state=state, reward=reward, next_state=following, terminated=terminated, truncated=truncated
        )
        seconds.append(time.process_time() - started)
        verdicts.append(bool(report))
    return np.array(seconds), np.array(verdicts)


def speed(seeds):
    stream = recorded(CHEETAH, random_actions, seeds[0])
    step = step_seconds(CHEETAH, stream.columns["actions"][:10_000])
    print(f"{'HalfCheetah, its own step':44}{step * 1e6:8.1f} µs")
    for label, feed in (("update_many", in_batches), ("update, one step a call", one_by_one)):
        cost = best_seconds(lambda feed=feed: feed(stream), ROUNDS) / len(stream)
        print(f"{label:44}{cost * 1e6:8.1f} µs {cost / step:5.2f} of a step  (target 1)", flush=True)

    # A call does the same work in every round, so its least time leaves out compiling and other load.
    rounds = [timed_updates(stream) for _ in range(ROUNDS)]
    seconds, verdicts = np.min([seconds for seconds, _ in rounds], axis=0), rounds[0][1]
    print(
        f"{'longest update without a verdict':44}{seconds[~verdicts].max() * 1e3:8.1f} ms"
        f"  (target {LONGEST_UPDATE * 1e3:.0f}; {np.sum(seconds[~verdicts] > LONGEST_UPDATE)} of {len(stream):,} over)"
    )
    print(f"{'longest update with a verdict':44}{seconds[verdicts].max(initial=0) * 1e3:8.1f} ms", flush=True)

    wide = linear(np.random.default_rng(seeds[0]), width=256)
    cost = best_seconds(lambda: in_batches(wide), ROUNDS) / len(wide)
    print(f"{'256 states, update_many':44}{cost * 1e6:8.1f} µs")
