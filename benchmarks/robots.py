"""MuJoCo robots: steps spent on the wrong context, beside a reconstruction of MBCD; and speed, beside a robot's `step`.

python -m benchmarks.robots [comparison] [speed] [unseen] [--seeds FIRST STOP]
"""

import argparse
import math
import sys

import numpy as np

try:
    from benchmarks import robot_peer
    from benchmarks.robot_speed import speed
    from benchmarks.robot_streams import ANT, CHEETAH, HOPPER, drifting_gait, random_actions, recorded
except ImportError as error:
    sys.exit(f'{error}. This benchmark needs: pip install "gymnasium[mujoco]" torch')

from benchmarks.robot_scoring import OnlineMarks
from scd import Detector

TARGET = 0.5  # of the peer's steps on the wrong context
TUNING_SEEDS = range(3)


def mark_scd(streams):
    marks = OnlineMarks()
    for stream in streams:
        events = Detector().update_many(**stream.columns).events
        marks.add_events(stream, events)
        marks.add_switches(stream, events)
    return marks


def mark_peer(streams, tuning):
    marks = OnlineMarks()
    for stream in streams:
        switches = robot_peer.switches(stream, tuning)
        marks.add_alarms(stream, [switch.at for switch in switches if not switch.is_revision])
        marks.add_switches(stream, switches)
    return marks


def tuned_peer(robot, policy, ours):
    """It is allowed as many false alarms as SCD raised or promises, whichever is more, rounded up."""
    streams = [recorded(robot, policy, seed) for seed in TUNING_SEEDS]
    rate = max(ours.false_alarms / ours.steps, 1 / Detector().settings.false_alarm_every)
    return robot_peer.tune(streams, math.ceil(rate * sum(map(len, streams))))


def figures(marks):
    return f"{marks.wrong_share:10.2%}{np.mean(marks.waits):7.0f}{np.median(marks.waits):7.0f}{marks.false_alarms:6}"


def compare(robots, policies, seeds):
    print(f"{'':40} |  SCD wrong  delay median false | peer wrong  delay median false | ratio (target {TARGET})")
    for robot in robots:
        for policy in policies:
            streams = [recorded(robot, policy, seed) for seed in seeds]
            ours = mark_scd(streams)
            theirs = mark_peer(streams, tuned_peer(robot, policy, ours))
            print(
                f"{f'{robot.env_id}, {policy.__name__}':32}{ours.steps:8,}"
                f" | {figures(ours)} | {figures(theirs)}"
                f" | {ours.wrong_steps / theirs.wrong_steps:5.2f}",
                flush=True,
            )


def comparison(seeds):
    compare([CHEETAH, HOPPER], [random_actions, drifting_gait], seeds)


def unseen(seeds):
    compare([ANT], [drifting_gait], seeds)


PARTS = {part.__name__: part for part in (comparison, speed, unseen)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"default: {' '.join(PARTS)}")
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 102), metavar=("FIRST", "STOP"))
    options = parser.parse_args()
    seeds = range(*options.seeds)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    if not seeds or seeds.start < TUNING_SEEDS.stop:
        parser.error(f"give at least one seed, from {TUNING_SEEDS.stop} on: the peer is tuned on those below")
    for part in options.parts or PARTS:
        PARTS[part](seeds)


if __name__ == "__main__":
    main()
