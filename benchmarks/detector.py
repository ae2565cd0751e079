"""The embedded detector's speed on discrete streams, beside river's ADWIN in the same run."""

import tracemalloc
from functools import partial

import numpy as np
from river.drift import ADWIN

from benchmarks.discrete_scenarios import symbols, world
from benchmarks.timing import best_seconds
from scd import Detector


def one_adwin(values):
    detector = ADWIN()
    for value in values:
        detector.update(value)
        if detector.drift_detected:
            pass


def four_adwins(actions):
    """One for each action that could follow the last."""
    banks, last = [[ADWIN() for _ in range(4)] for _ in range(4)], 0
    for action in actions:
        for candidate, detector in enumerate(banks[last]):
            detector.update(action == candidate)
            if detector.drift_detected:
                pass
        last = action


def in_one_batch(columns):
    Detector().update_many(**columns)


def singly(actions):
    detector = Detector()
    for action in actions:
        if detector.update(action=action):
            pass


def nanoseconds(job, argument, steps, rounds=5):
    return best_seconds(partial(job, argument), rounds) / steps * 1e9


def peak_bytes(batch, batches):
    tracemalloc.start()
    detector = Detector()
    for _ in range(batches):
        detector.update_many(batch)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    rng = np.random.default_rng(7)
    in_one_batch(symbols(rng).columns)
    for plan, length in (("ABA", 4000), ("ABACBC" * 10, 4000), ("ABACBC" * 3, 50_000)):
        actions = symbols(rng, plan, length).columns["actions"]
        ours = nanoseconds(in_one_batch, {"actions": actions}, len(actions))
        peer = nanoseconds(one_adwin, actions.tolist(), len(actions))
        print(
            f"update_many, {len(actions):,} steps, a change every {length:,}: "
            f"{peer / ours:.2f}x ADWIN (target 2x); {ours:.0f} ns"
        )

    calm, busy = (symbols(np.random.default_rng(7), *shape).columns for shape in (("A", 240_000), ("ABACBC" * 30, 300)))
    calm_cost, busy_cost = (nanoseconds(in_one_batch, columns, len(columns["actions"])) for columns in (calm, busy))
    times = busy_cost / calm_cost
    print(f"update_many, a change every 300: {times:.1f}x a calm stream (target 100x at most); {busy_cost:.0f} ns")

    fifty = [f"C{number}" for number in range(50)]
    others = {
        "strings": {"actions": np.array(["up", "down", "left", "right"])[actions].tolist()},
        "transitions": world(rng, "ABACBC" * 3, 50_000).columns,
        "1,000 symbols": symbols(rng, "ABACBC" * 3, 50_000, size=1000, shares=(0.7, 0.2, 0.1)).columns,
        "50 stored contexts": symbols(rng, fifty * 2, 10_000, size=8).columns,
    }
    for name, columns in others.items():
        cost = nanoseconds(in_one_batch, columns, len(columns["actions"]), rounds=3)
        print(f"update_many, {name}: {cost / ours:.1f}x that cost (target 4x at most); {cost:.0f} ns")

    for steps in (10_000, 300_000):
        cost, peer = (nanoseconds(job, actions[:steps].tolist(), steps) for job in (singly, four_adwins))
        print(f"update, {steps:,} steps: {peer / cost:.2f}x four ADWINs (target 0.5x); {cost:.0f} ns")

    small, large = (best_seconds(partial(in_one_batch, {"actions": np.tile(actions, times)}), 3) for times in (1, 10))
    memory = peak_bytes(actions[:100_000], 100) / peak_bytes(actions[:100_000], 10)
    print(f"ten times the steps: {large / small:.1f}x the time (target 12x at most), {memory:.2f}x the memory")


if __name__ == "__main__":
    main()
