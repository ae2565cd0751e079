"""How much a run of steps speaks against a context, by that context's own record."""

import math

from scd.arrays import Floats
from scd.evidence.record import Record
from scd.jit import direct, lean
from scd.models.base import Evidence, Replay


def weighed(replay: Replay, record: Record, latest: Record) -> Evidence:
    by_signal = record.weigh(replay.signals, latest)
    if (parts := replay.parts) is None:
        return Evidence(replay, by_signal, by_signal, direct(_strongest)(by_signal, by_signal[:0]))
    by_part = parts.nats / max(record.dispersion, latest.dispersion if latest.exposure > 2 * record.exposure else 1)
    return Evidence(replay, by_signal, by_part, direct(_strongest)(by_signal, by_part))


@lean
def _strongest(by_signal: Floats, by_part: Floats) -> float:
    """The nats of the best signal, or of the bet that about one part differs, or that about half of them do."""
    strongest = -math.inf
    for nats in by_signal:
        strongest = max(strongest, nats)
    for chance in (1 / (len(by_part) + 1), 0.5):
        total = -2.0
        for nats in by_part:
            total += nats + math.log(chance) if nats > 30 else math.log1p(chance * math.expm1(nats))
        strongest = max(strongest, total)
    return strongest
