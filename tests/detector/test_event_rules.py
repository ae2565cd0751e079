"""Whatever the steps, events keep the rules that agents rely on. A jumpy detector and unruly streams try them."""

import math

import numpy as np
import pytest

from scd import Detector
from tests.detector.streams import length_of, part


def unruly(rng, form):
    """Regimes of every length that come back, barely differ, turn deterministic and bring new symbols."""
    size, regimes, symbols, here = int(rng.choice([2, 4, 12, 60])), [], [], 0
    for _ in range(25):
        if regimes and rng.random() < 0.5:
            rows, offset = regimes[rng.integers(len(regimes))]
            rows = np.where(rng.random((size, 1)) < rng.choice([0, 0.2]), np.roll(rows, 1, axis=0), rows)
        else:
            rows = rng.dirichlet(np.full(size, rng.choice([0.02, 0.5, 20])), size).cumsum(axis=1)
            offset = size * (rng.random() < 0.15)
        regimes.append((rows, offset))
        for draw in rng.random(int(rng.choice([3, 40, 300, 900]))):
            here = min(size - 1, int(rows[here].searchsorted(draw)))
            symbols.append(here + offset)
    symbols = np.array(symbols)
    flags = {name: rng.random(len(symbols)) < rng.choice([0, 0.02]) for name in ("terminated", "truncated", "probing")}
    noisy = symbols + rng.choice([0, 0.3]) * rng.normal(size=len(symbols))
    moves = {"actions": rng.integers(2, size=len(symbols)), "rewards": noisy}
    return (
        flags
        | {
            "actions": {"actions": symbols},
            "slwe": {"actions": symbols % 12},
            "transitions": {"states": np.roll(symbols, 1), "next_states": symbols} | moves,
            "dynamics": {"states": np.roll(noisy, 1), "next_states": noisy} | moves,
            "sensors": {"states": noisy},
        }[form]
    )


def assert_keeps_the_rules(events):
    stored, spent, active = {0}, {0}, 0
    for number, event in enumerate(events, 1):
        earlier = events[number - 2] if number > 1 else None
        assert event.id == number
        assert 0 < event.changed_at <= event.at
        if event.is_merge:
            assert event.retired and event.context in stored and event.previous == active
            assert event.context == min(event.context, *event.retired) and active in {event.context, *event.retired}
        elif event.revises is None:
            assert event.previous == active
            assert earlier is None or earlier.is_merge or earlier.changed_at < event.changed_at
        else:
            assert event.revises == earlier.id
            assert earlier.verdict != "no_change"
            assert event.previous == earlier.previous
        if event.verdict in ("new_context", "partial_change"):
            assert event.context not in spent or (event.revises and event.context == earlier.context)
        elif not event.is_merge:
            assert event.context in stored
            assert (event.context == event.previous) == (event.verdict == "no_change")
        assert (event.base in stored and bool(event.region)) == (event.verdict == "partial_change")
        assert set(event.retired) <= stored - {event.context}
        stored, active = (stored | {event.context}) - set(event.retired), event.context
        spent |= stored
    return stored, active


@pytest.mark.parametrize("form", ["actions", "slwe", "transitions", "dynamics", "sensors"])
@pytest.mark.parametrize("seed", range(4))
def test_events_keep_the_rules_and_survive_saving(form, seed):
    rng = np.random.default_rng(seed)
    columns = unruly(rng, form)
    options = {
        "false_alarm_every": int(rng.choice([10, 300, 10**5])),
        "method": "slwe" if form == "slwe" else "evidence",
    }
    whole, pieces = Detector(**options), Detector(**options)
    whole.update_many(**columns)
    for start in range(0, length_of(columns), 1700):
        pieces.update_many(**part(columns, start, start + 1700))
        pieces = Detector.from_bytes(pieces.to_bytes())
    assert pieces.events() == whole.events()
    stored, active = assert_keeps_the_rules(whole.events())
    assert {info.id: info.active for info in whole.contexts()} == {context: context == active for context in stored}
    assert all(0 <= score < math.inf for score in whole.scores().scores)
