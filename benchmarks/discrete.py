"""Verdicts on discrete streams: beside tuned peers, at the edges of the design, and against the false-alarm promise.

python -m benchmarks.discrete [--seeds FIRST STOP] [peers] [edges] [promise]
"""

import argparse
from statistics import geometric_mean

import numpy as np

from benchmarks.discrete_peers import PATIENCE, cases_of, limit, peer_delays
from benchmarks.discrete_scenarios import AGAINST_PEERS, AT_THE_EDGES, drift
from benchmarks.discrete_scoring import Marks, mark_scd
from scd import Detector

SLOW_TO_MAKE = ("a million pairs", "100 contexts", "5,000 symbols, chained")


def row(*cells):
    print(
        "|",
        " | ".join(f"{cell:,.3g}" if isinstance(cell, float) and cell < 1000 else _whole(cell) for cell in cells),
        "|",
        flush=True,
    )


def _whole(cell):
    return cell if isinstance(cell, str) else f"{cell:,.0f}"


def streams_of(scenario, seeds, **options):
    return [scenario(np.random.default_rng(seed), **options) for seed in seeds]


def blind(streams, alarms_of):
    marks = Marks()
    for stream in streams:
        marks.add_alarms(stream, alarms_of(stream))
    return marks.delay


def peers(seeds):
    row(
        "scenario",
        "limit",
        "SCD",
        "ADWIN",
        "PageHinkley",
        "FOCuS",
        "timer",
        "silent",
        "lead",
        "right",
        "false per 100k",
    )
    leads, every = [], []
    for name, scenario in AGAINST_PEERS.items():
        streams = streams_of(scenario, seeds)
        cases, marks, phases = cases_of(streams), mark_scd(streams), np.random.default_rng(0)
        theirs = peer_delays(cases)
        timer = blind(streams, lambda stream, phases=phases: range(phases.integers(PATIENCE), len(stream), PATIENCE))
        leads.append(min(theirs.values()) / marks.delay)
        every.append(marks)
        silent = blind(streams, lambda stream: [])
        row(
            name,
            limit(cases),
            marks.delay,
            *theirs.values(),
            timer,
            silent,
            leads[-1],
            np.mean(marks.right),
            marks.false_per_100k,
        )
    print(f"lead over the best peer, geometric mean: {geometric_mean(leads):.2f}x (target 1.5x, goal 2x)")
    print(f"region precision: {np.mean([hit for marks in every for hit in marks.region_hits]):.3f} (target 0.9)")
    worst = max(np.median(marks.misplacements) / marks.delay for marks in every)
    print(f"median error of changed_at over the delay, worst scenario: {worst:.2f} (target under 0.5)")


def edges(seeds):
    row("scenario", "changes", "delay", "right", "false alarms", "steps")
    for name, scenario in AT_THE_EDGES.items():
        marks = mark_scd(streams_of(scenario, seeds[:2] if name in SLOW_TO_MAKE else seeds))
        found = (marks.delay, np.mean(marks.right)) if marks.right else ("", "")
        row(name, len(marks.right), *found, marks.false_alarms, marks.steps)
    events = [len(Detector().update_many(**stream.columns).events) for stream in streams_of(drift, seeds)]
    print(f"gradual drift over 50,000 steps: {min(events)} to {max(events)} events")


def promise(seeds):
    """False alarms are counted in long segments, so that stored contexts are among the challengers."""
    scenarios = [AGAINST_PEERS[name] for name in ("four symbols", "second order", "24 symbols", "transitions")]
    long = [stream for scenario in scenarios for stream in streams_of(scenario, seeds, plan="ABA", length=100_000)]
    short = [stream for scenario in scenarios for stream in streams_of(scenario, seeds)]
    row("false_alarm_every", "steps", "false alarms", "measured steps between", "mean delay", "median delay")
    for every in (10**3, 10**4, 10**5, 10**6):
        marks = mark_scd(long, false_alarm_every=every)
        between = marks.steps // marks.false_alarms if marks.false_alarms else "none"
        delays = mark_scd(short, false_alarm_every=every).delays
        row(every, marks.steps, marks.false_alarms, between, np.mean(delays), np.median(delays))


def main(arguments=()):
    parts = {part.__name__: part for part in (peers, edges, promise)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--seeds", nargs=2, type=int, default=(100, 110))
    options = parser.parse_args(arguments)
    for name in options.parts or parts:
        parts[name](range(*options.seeds))


if __name__ == "__main__":
    main(None)
