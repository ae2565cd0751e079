"""Watches a learner's episodes for what learning cannot explain.

A learner changes its actions all the time, so their frequencies say little. Two things are the world's doing:

- an *overrun*: episodes get longer than they have been since the learner settled;
- a *contradiction*: the very actions that ended an episode before do not end it now, or the reverse.

Both add nats to one CUSUM (Page, 1954).
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.jit import inlined, lean
from scd.models.base import Floats, State
from scd.models.tapes import FLAG_BITS, Rows
from scd.steps import PROBING, TERMINATED, TRUNCATED

Integers = NDArray[np.int64]

ENDS = TERMINATED | TRUNCATED

GAUGE = np.dtype(
    [
        # The episode under way.
        ("place", "i8"),
        ("own", "i8"),  # steps that were not probing
        ("path", "i8"),  # a hash of its actions
        ("surprised", "i8"),
        ("excused", "i8"),  # it began under another context
        # The stream's record of episodes that repeated or contradicted an earlier one.
        ("tests", "i8"),
        ("failures", "i8"),
        ("doubts", "i8"),  # contradictions that may yet prove to be a change
        # The active context.
        ("evidence", "f8"),
        ("risen", "i8"),  # steps since the start of the episode in which the evidence left zero
        ("calm", "f8"),
        ("armed", "i8"),
        ("episodes", "i8"),  # since the learner settled
        ("typical", "f8"),
        ("usual", "f8"),  # no episode up to this length is an overrun
        ("spread", "f8"),
        ("level", "f8"),
        ("facts", "i8"),
    ]
)
EPISODE = ["place", "own", "path", "surprised"]
RECORD = ["tests", "failures"]

WINDOW = 64
SLOTS = 1 << 13
LONGEST_FACT = 1024
BAND = 0.3
TAIL = 3.0
BET = 0.25
UNSEEN = -1


@inlined
def extend(path: int, row: int) -> int:
    """The hash of an episode's actions with one more. It is even, and never zero."""
    mixed = (path + (row >> FLAG_BITS) + 1) * 0x2545F4914F6CDD1D
    return (mixed ^ (mixed >> 29)) << 2 | 2


@inlined
def slot_of(table: Integers, path: int) -> int:
    slot = (path >> 32) & (SLOTS - 1)
    while table[slot] != 0 and table[slot] & ~1 != path:
        slot = (slot + 1) & (SLOTS - 1)
    return slot


@lean
def recall(facts: Integers, path: int) -> int:
    """Whether these actions ended an episode: 1, 0 or UNSEEN. `facts` holds a newer hash table and an older one."""
    for age in range(2):
        entry = facts[age, slot_of(facts[age], path)]
        if entry:
            return int(entry & 1)
    return UNSEEN


@lean
def note(gauge: Any, facts: Integers, path: int, ended: int) -> None:
    slot = slot_of(facts[0], path)
    gauge.facts += facts[0, slot] == 0
    facts[0, slot] = path | ended
    if gauge.facts == SLOTS // 2:
        for slot in range(SLOTS):
            facts[1, slot], facts[0, slot] = facts[0, slot], 0
        gauge.facts = 0


@lean
def test_nats(tests: int, failures: int, failed: bool) -> float:
    """The log-likelihood ratio of a repeated route's outcome, against a world in which it fails four times in five.

    Until one fails, the world is as likely to be deterministic as to have any other rate of failure.
    """
    rate = min(0.8, (failures + 1 / (tests + 2)) / (tests + 1))
    return math.log(0.8 / rate) if failed else math.log(0.2 / (1 - rate))


@lean
def length_nats(gauge: Any, length: int, share: float) -> float:
    """The log of the e-value BET p^(BET - 1), where p is the chance of an episode this long: at most `share`.

    Past the usual lengths p has a Pareto tail, as a learner that strays into parts it hardly knows is lost for long.
    """
    surprise = -math.log(share)
    if length > gauge.usual:
        surprise = max(surprise, math.log(4) + TAIL * math.log1p((length - gauge.usual) / (TAIL * gauge.spread)))
    return math.log(BET) + (1 - BET) * surprise


@lean
def settle(gauge: Any, lengths: Integers, terminated: bool, patience: float) -> None:
    """Take an episode's length. `lengths` holds the latest ones twice: in a ring, and in rising order."""
    length, ranked = gauge.own, lengths[1]
    size = min(gauge.episodes, WINDOW)
    median = ranked[size // 2]
    steady = terminated and size > 0 and abs(length - median) <= BAND * median
    needed = 6 + 30 / max(median, 1)  # short episodes are alike by chance
    gauge.calm = min(gauge.calm + 1, 2 * needed) if steady else max(gauge.calm - 1.3, 0.0)
    if gauge.calm == 0 and gauge.evidence == 0:
        gauge.armed = gauge.episodes = size = 0
    elif gauge.calm >= needed:
        gauge.armed = 1

    rank = size
    if size == WINDOW:
        rank = 0
        while ranked[rank] != lengths[0, gauge.episodes % WINDOW]:
            rank += 1
        while rank + 1 < size and ranked[rank + 1] < length:
            ranked[rank] = ranked[rank + 1]
            rank += 1
    while rank > 0 and ranked[rank - 1] > length:
        ranked[rank] = ranked[rank - 1]
        rank -= 1
    ranked[rank] = lengths[0, gauge.episodes % WINDOW] = length
    gauge.episodes += 1

    if gauge.evidence == 0:  # episodes under suspicion must not move the bar that they are held to
        size = min(gauge.episodes, WINDOW)
        quartile, excess = size * 3 // 4, 0.0
        for rank in range(quartile, size):
            excess += (ranked[rank] - ranked[quartile]) / (size - quartile)
        gauge.typical = ranked[size // 2]
        gauge.usual = ranked[quartile] + 0.1 * gauge.typical + 1
        gauge.spread = max(excess, 1 + 0.05 * gauge.typical) * (1 + 8 / size)
        gauge.level = max(math.log(patience / gauge.typical), 3.0)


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
        gauge.own += not row & PROBING
        judging = live and gauge.armed and not gauge.excused

        if gauge.place <= LONGEST_FACT and not gauge.surprised:
            gauge.path = extend(gauge.path, row)
            expected = recall(facts, gauge.path)
            if not judging or expected == UNSEEN:
                expected = ended
            elif expected != ended:
                gauge.surprised = 1
                gauge.doubts += 1
                gauge.evidence += min(test_nats(gauge.tests, gauge.failures, True), 0.8 * gauge.level)
            elif ended:
                gauge.evidence += test_nats(gauge.tests, gauge.failures, False)
                gauge.tests += 1
            note(gauge, facts, gauge.path, expected)

        evidence = gauge.evidence
        if row & ENDS:
            close_episode(gauge, lengths, ended != 0, live)
            evidence = gauge.evidence
            if gauge.own == gauge.place and not gauge.excused:
                settle(gauge, lengths, ended != 0, patience)
            gauge.place = gauge.own = gauge.path = gauge.surprised = gauge.excused = 0
        elif judging and gauge.own > gauge.usual:
            evidence += max(length_nats(gauge, gauge.own, 0.25), 0.0)
        if live:
            scores[index] = evidence / gauge.level if evidence > 0 else 0.0
            if scores[index] >= 1:
                return index + 1
    return len(rows)


@lean
def retest(rows: Rows, facts: Integers) -> tuple[int, int, int]:
    """How many of these episodes repeat one that is known, how many do so as a probe, and how many contradict one."""
    repeats = probes = contradictions = path = place = 0
    probing = True
    for row in rows:
        place += 1
        probing = probing and row & PROBING != 0
        if place <= LONGEST_FACT:
            path = extend(path, row)
            expected = recall(facts, path)
            if expected != row & TERMINATED:
                contradictions += expected != UNSEEN
                place = LONGEST_FACT
            elif expected:
                repeats += 1
                probes += probing
        if row & ENDS:
            path = place = 0
            probing = True
    return repeats, probes, contradictions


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
        return follow(rows, scores, self.gauges, self.lengths, self.facts, self._patience, True)

    def state(self) -> State:
        return {"gauges": self.gauges.view(np.int64).copy(), "lengths": self.lengths.copy(), "facts": self.facts.copy()}

    def restore(self, state: State) -> None:
        self.gauges.view(np.int64)[:], self.lengths[:], self.facts[:] = (
            state["gauges"],
            state["lengths"],
            state["facts"],
        )
