"""Watches a learner's episodes for what learning cannot explain.

A learner changes its actions all the time, so their frequencies say little. Three things are the world's doing:

- an *overrun*: episodes get longer than they have been since the learner settled;
- a *contradiction*: the very actions that ended an episode before do not end it now, or the reverse;
- an *exchange*: episodes take more of one action and less of another. A better route only drops actions, and an
  equally good one mostly takes the same ones in another order.

The first two add nats to one CUSUM (Page, 1954). The third has its own.
"""

from typing import Any

import numpy as np

from scd.jit import direct, lean
from scd.models.base import Floats, State
from scd.models.routes.facts import LONGEST_FACT, SLOTS, UNSEEN, extend, note, outcome_nats, recall
from scd.models.routes.gauge import GAUGE, KINDS, Integers
from scd.models.routes.habits import BAND, WINDOW, length_nats, settle, tally
from scd.models.tapes import ENDS, FLAG_BITS, Rows
from scd.steps import PROBING, TERMINATED


@lean
def close_episode(gauge: Any, lengths: Integers, terminated: bool, live: bool) -> None:
    if live and gauge.armed and not gauge.excused:
        size, longer = min(gauge.episodes, WINDOW), 0
        while longer < size and lengths[1, size - 1 - longer] >= gauge.own:
            longer += 1
        share = (longer + 1) / (size + 1)
        nats = length_nats(gauge, gauge.own, max(share, 0.25) if terminated else share)
        gauge.evidence += max(nats, 0.0) if gauge.own < gauge.place else nats
    if gauge.evidence <= 0:
        gauge.tests += gauge.doubts
        gauge.failures += gauge.doubts
        gauge.evidence = gauge.risen = gauge.doubts = 0


@lean
def follow(
    rows: Rows, scores: Floats, gauges: Any, lengths: Integers, facts: Integers, patience: float, live: bool
) -> int:
    """Take rows until one scores 1, and return how many. Unless `live`, only learn from them."""
    gauge = gauges[0]
    for index in range(len(rows)):
        row = rows[index]
        ended = row & TERMINATED
        gauge.place += 1
        gauge.risen += 1
        gauge.exchanged += 1
        gauge.own += not row & PROBING
        gauge.tallies[(row >> FLAG_BITS) & (KINDS - 1)].count += 1
        judging = live and gauge.armed and not gauge.excused

        if gauge.place <= LONGEST_FACT and not gauge.surprised:
            gauge.path = extend(gauge.path, row)
            expected = recall(facts, gauge.path)
            if not judging or expected == UNSEEN:
                expected = ended
            elif expected != ended:
                gauge.surprised = 1
                gauge.doubts += 1
                gauge.evidence += min(outcome_nats(gauge.tests, gauge.failures, True), 0.8 * gauge.level)
            elif ended:
                # An overrun that repeats is no reassurance, and in a deterministic world no route vouches for another.
                if gauge.place <= gauge.usual and (gauge.failures or not gauge.doubts):
                    gauge.evidence += outcome_nats(gauge.tests, gauge.failures, False)
                gauge.tests += 1
            note(gauge, facts, gauge.path, expected)

        evidence = gauge.evidence
        if row & ENDS:
            close_episode(gauge, lengths, ended != 0, live)
            evidence = gauge.evidence
            if gauge.own == gauge.place and not gauge.excused:
                settle(gauge, lengths, ended != 0, patience)
                if ended and abs(gauge.own - gauge.typical) <= BAND * gauge.typical:
                    tally(gauge, judging and gauge.tallied >= 6)
            for kind in range(KINDS):
                gauge.tallies[kind].count = 0
            gauge.place = gauge.own = gauge.path = gauge.surprised = gauge.excused = 0
        elif judging and gauge.own > gauge.usual:
            evidence += max(length_nats(gauge, gauge.own, 0.25), 0.0)
        if live:
            scores[index] = evidence / gauge.level + (gauge.exchange / gauge.level) ** 2 if gauge.armed else 0.0
            if scores[index] >= 1:
                return index + 1
    return len(rows)


class Watch:
    """What is known of one context's episodes, and the evidence that it has ended."""

    def __init__(self, false_alarm_every: int, rows: Rows | None = None) -> None:
        self.gauges = np.zeros(1, GAUGE)
        self.lengths = np.zeros((2, WINDOW), np.int64)
        self.facts = np.zeros((2, SLOTS), np.int64)
        self._armed = self.gauges["armed"].data
        self._patience = float(false_alarm_every)
        if rows is not None:
            follow(rows, np.zeros(0), self.gauges, self.lengths, self.facts, self._patience, False)

    def __getitem__(self, name: str) -> Any:
        return self.gauges[name].item()

    @property
    def armed(self) -> bool:
        return self._armed[0] != 0

    def take(self, rows: Rows, scores: Floats) -> int:
        return direct(follow)(rows, scores, self.gauges, self.lengths, self.facts, self._patience, True)

    def state(self) -> State:
        return {"gauges": self.gauges.view(np.int64).copy(), "lengths": self.lengths.copy(), "facts": self.facts.copy()}

    def restore(self, state: State) -> None:
        self.gauges.view(np.int64)[:], self.lengths[:], self.facts[:] = (
            state["gauges"],
            state["lengths"],
            state["facts"],
        )
