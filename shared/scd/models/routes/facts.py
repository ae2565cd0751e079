"""Which action sequences have ended an episode, and which have not: all that actions alone show of a world."""

import math
from typing import Any

from scd.jit import inlined, lean
from scd.models.routes.gauge import Integers
from scd.models.tapes import ENDS, FLAG_BITS, Rows
from scd.steps import PROBING, TERMINATED

SLOTS = 1 << 13
LONGEST_FACT = 1024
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
def outcome_nats(tests: int, failures: int, failed: bool) -> float:
    """The log-likelihood ratio of a repeated route's outcome, against a world in which it fails four times in five.

    Until one fails, the world is as likely to be deterministic as to have any other rate of failure.
    """
    rate = min(0.8, (failures + 1 / (tests + 2)) / (tests + 1))
    return math.log(0.8 / rate) if failed else math.log(0.2 / (1 - rate))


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
