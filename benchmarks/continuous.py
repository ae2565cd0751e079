"""Verdicts on continuous transitions, beside a silent detector and a timer; and speed, beside Pendulum-v1's `step`.

python -m benchmarks.continuous [quality] [quiet] [loop] [speed] [--seeds FIRST STOP]
"""

import argparse
import time

import numpy as np

from benchmarks.continuous_worlds import WORLDS, linear, pendulum
from benchmarks.discrete_scoring import Marks, mark_scd
from benchmarks.pendulum import gymnasium_rate
from scd import Detector
from scd_client.experiments.pendulum import Pendulum
from scd_client.experiments.runner import plan, play

SPEED_TARGET = 5
QUIET = ("Pendulum, learning", "CartPole, random", "MountainCar, learning", "Acrobot, random", "linear, heavy tails")


def quality(seeds):
    print(f"{'':44}{'delay':>7}{'median':>7}{'right':>6}{'false':>6}{'steps':>9} | silent delay | timer delay, false")
    for name, world in WORLDS.items():
        streams = [world(np.random.default_rng(seed)) for seed in seeds]
        marks, silent, timer = mark_scd(streams), Marks(), Marks()
        for stream in streams:
            period = len(stream) // len(stream.plan)  # the timer is told the mean length of a segment
            silent.add_alarms(stream, [])
            timer.add_alarms(stream, range(period, len(stream), period))
        print(
            f"{name:44}{marks.delay:7.1f}{np.median(marks.delays):7.0f}{np.mean(marks.right):6.2f}"
            f"{marks.false_alarms:6}{marks.steps:9,}"
            f" | {silent.delay:12.0f} | {timer.delay:11.0f}{timer.false_alarms:7}",
            flush=True,
        )


def quiet(seeds):
    streams = [WORLDS[name](np.random.default_rng(seed), plan="A", length=40_000) for name in QUIET for seed in seeds]
    for every in (1_000, 100_000):
        marks = mark_scd(streams, false_alarm_every=every)
        print(f"one in {every:,} promised: {marks.false_alarms} false alarms in {marks.steps:,} quiet steps")


def loop(seeds):
    experiment = Pendulum()
    for scenario in experiment.scenarios:
        trials = plan(experiment, seeds, [scenario], ["verdicts"])
        runs = [experiment.measure(trial, play(experiment, trial)) for trial in trials]
        right, delays, alarms, contexts = (
            np.array([run[key] for run in runs])
            for key in ("right_context", "median_delay", "false_alarms", "contexts")
        )
        print(
            f"{scenario:11} right context {right.mean():.3f} (worst {right.min():.3f})  delay {np.median(delays):.0f}"
            f"  false alarms {alarms.sum()}  contexts {contexts.min()} to {contexts.max()}",
            flush=True,
        )


def in_batches(stream):
    detector = Detector()
    for start in range(0, len(stream), 2000):
        detector.update_many(**{name: column[start : start + 2000] for name, column in stream.columns.items()})


def one_by_one(stream):
    update = Detector().update
    columns = (stream.columns[name] for name in ("states", "actions", "rewards", "next_states"))
    for state, action, reward, following in zip(*columns, strict=True):
        update(action, state=state, reward=reward, next_state=following)


def rate(feed, stream):
    def seconds():
        start = time.process_time()
        feed(stream)
        return time.process_time() - start

    return len(stream) / min(seconds() for _ in range(3))


def speed(seeds):
    rng = np.random.default_rng(seeds[0])
    long, short = pendulum(rng, length=25_000), pendulum(rng)
    peer = max(gymnasium_rate() for _ in range(3))
    print(f"{'Pendulum-v1 step alone':52}{peer:>10,.0f} steps/s")
    for label, feed, stream, target in (
        ("pendulum, a change every 25,000", in_batches, long, f"  (target {SPEED_TARGET}x, or 500,000)"),
        ("pendulum, a change every 3,000", in_batches, short, ""),
        ("pendulum, a change every 25,000, one step a call", one_by_one, long, ""),
        ("32 states, a change every 10,000", in_batches, linear(rng, "ABA", 10_000, width=32), ""),
        ("256 states, a change every 3,000", in_batches, linear(rng, "AB", width=256), ""),
    ):
        steps = rate(feed, stream)
        print(f"{label:52}{steps:>10,.0f} steps/s {steps / peer:6.2f}x{target}", flush=True)


PARTS = {part.__name__: part for part in (quality, quiet, loop, speed)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 101), metavar=("FIRST", "STOP"))
    options = parser.parse_args()
    for part in options.parts or PARTS:
        PARTS[part](range(*options.seeds))


if __name__ == "__main__":
    main()
