"""Streams with plain changes in them."""

from datetime import datetime, timedelta

import numpy as np

from scd import Detector


def cycles(length=300, symbols=(0, 1, 2, 3)):
    """A cycle, its reverse, and the first again."""
    forward = [symbols[step % len(symbols)] for step in range(length)]
    return forward + forward[::-1] + forward


def ring_walk(worlds=("open", "mirrored", "open", "blocked"), length=600, seed=0, moves=("left", "right")):
    """Random moves on a ring of 12 states. In the blocked world, one move fails."""
    rng = np.random.default_rng(seed)
    columns = {"states": [], "actions": [], "next_states": [], "rewards": []}
    for world in worlds:
        for state, move in zip(rng.integers(12, size=length).tolist(), rng.integers(2, size=length), strict=True):
            reached = (state + (1 if move != (world == "mirrored") else -1)) % 12
            if world == "blocked" and state == 5 and move:
                reached = state
            for column, value in zip(columns.values(), (state, moves[move], reached, -0.5), strict=True):
                column.append(value)
    return columns


def level_shift(length=600, channels=None, seed=0):
    """Noise whose last channel jumps half-way."""
    values = np.random.default_rng(seed).normal(size=(2 * length, channels or 1)).round(4)
    values[length:, -1] += 6
    return values.round(4) if channels else values[:, 0].round(4)


def plant(length=600, seed=0):
    """A table with gaps, a minute a step. Half-way, at 08:16, its pressure rises from 50 to 55."""
    rng = np.random.default_rng(seed)
    pressure = rng.normal(np.repeat([50, 55], length), 0.5).round(2).tolist()
    flow = np.where(rng.random(2 * length) < 0.05, None, rng.normal(9, 1, 2 * length).round(2)).tolist()
    valve = [None] * 3 + rng.choice(["open", "shut"], 2 * length - 3).tolist()
    change = datetime.fromisoformat("2026-03-02T08:16:00+01:00")
    times = [(change + timedelta(minutes=step)).isoformat() for step in range(-length, length)]
    return {"states": {"Flow": flow, "Pressure": pressure, "Valve": valve}, "times": times}


def part(columns, start, stop):
    return {
        name: part(column, start, stop) if isinstance(column, dict) else column[start:stop]
        for name, column in columns.items()
    }


def embedded(**columns):
    """The embedded detector's report, which must not be silent."""
    report = Detector().update_many(**columns)
    assert report.events
    return report
