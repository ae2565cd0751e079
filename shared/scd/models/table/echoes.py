"""Measures how bursty a stream is, and makes the evidence count for less by as much.

An echo is an outcome that repeats what followed the same two steps last time. More echoes than the context expects
mean that the view misses a dependency, so that steps are not the independent evidence that they seem to be.
"""

import math
from typing import Any

from scd.jit import inlined, lean
from scd.models.table.arrays import ECHOES, Table, mix, unsigned

MEASURE_EVERY = 64
_KEEP = 1 - 1 / 256  # per measurement
_BET = 0.15
_DRIFT = 0.2  # nats a step that a stream made of copies may drift by itself


@inlined
def listen(table: Table, pair: int, cell: int, row: Any, odds: float) -> None:
    """`odds` is 1 over the chance that the active context gave this step."""
    head = table.head[0]
    entry = unsigned(mix(head.last_pair << 32 | head.pair_before, cell) & (ECHOES - 1))
    last_time = head.echoes[entry]
    expected = table.counts[last_time, head.active] * row.per_visit
    if table.pairs[last_time].cell == cell and expected > 0 and head.echoed[entry]:
        again = 1.0 * (last_time == pair)
        head.echo = (head.echo + 1) * (1 - _BET + again * _BET * odds)
        head.echo_excess += again - expected
        head.echo_chances += 1 - expected
    head.echoes[entry], head.echoed[entry] = pair, True
    head.pair_before, head.last_pair = head.last_pair, pair


@lean
def measure(table: Table) -> None:
    """From the share of steps that are copies, less its standard error."""
    head = table.head[0]
    copies = max(0.0, head.echo_excess - math.sqrt(head.echo_chances)) / (head.echo_chances + 20)
    head.temper = 1 + copies
    head.toll = 1 - _DRIFT * copies
    head.most_ratio = 1 + 2 / copies**2 if copies > 0.1 else math.inf  # one rare word may not carry the day
    head.alarm_level = math.exp(head.log_patience * head.temper)
    head.echo_excess *= _KEEP
    head.echo_chances *= _KEEP
    head.echo = min(head.echo, 1e100)
