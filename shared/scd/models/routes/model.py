"""A context is its latest episodes. All else that is known of it is worked out from them."""

import math
from collections.abc import Sequence

import numpy as np

from scd.layout import Layout
from scd.models.base import Floats, Rules, State, Weighing
from scd.models.routes.signature import Signature, episodes_of, exemplars, worst_stretch
from scd.models.routes.watch import ENDS, EPISODE, RECORD, Watch, retest, test_nats
from scd.models.tapes import KEPT, MEMORY, Rows, TapeModel
from scd.settings import Settings
from scd.verdicts import Region

# A probe can settle a verdict at any episode's end, so reviews are frequent until the learner itself has settled.
_UNSETTLED = Rules(MEMORY, margin=3.0, review_growth=1.1)
_SETTLED = _UNSETTLED._replace(review_growth=1.5)

_PROBE = 15.0  # nats for a context whose own route, tried as a probe, ends where it used to
_REFUTED = -30.0
_UNLIKE = -6.0  # the least for a partial change: a learner may yet come round to the stored route
_STRETCH = 2.0  # nats to say where a partial change lies
_LATE = 4  # episodes at a context's end that may belong to the next one


class RoutesModel(TapeModel):
    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.rules = _UNSETTLED
        self._patience = settings.false_alarm_every
        self._watch = Watch(self._patience)
        self._stretches: dict[int, range | None] = {}

    @property
    def armed(self) -> bool:
        return self._watch.armed

    def score(self, rows: Rows, scores: Floats) -> int:
        return self._watch.take(rows, scores)

    def place(self, earliest: int) -> int:
        return max(earliest, self.now - max(int(self._watch["risen"]), 1))

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        run = self.run(start, stop)
        signature = self._signature(_latest(run))
        self.rules = _SETTLED if signature else _UNSETTLED
        known, partial = np.array([self._weigh(run, signature, context, len(contexts)) for context in contexts]).T
        known[0] -= math.log(self._patience)  # the evidence of the alarm
        return Weighing(known, partial, 0.0)

    def _signature(self, run: Rows) -> Signature | None:
        """Of the episodes on which the learner has settled, if it has."""
        watch = Watch(self._patience, run)
        settled = exemplars(episodes_of(run)[-min(watch["episodes"], 24) :], watch["typical"])
        return Signature(settled) if watch.armed and settled else None

    def _weigh(self, run: Rows, signature: Signature | None, context: int, rivals: int) -> tuple[float, float]:
        """The log Bayes factors, against a new context, of a stored one and of a partial change of it."""
        tape = _latest(self.tape(context))
        watch, episodes = Watch(self._patience, tape), episodes_of(tape)
        stored = exemplars(episodes[-40:-_LATE], watch["typical"]) or exemplars(episodes, watch["typical"])
        # With nothing to go by, a stored context stays a candidate, just behind a new one.
        known, partial = math.log(max(rivals - 1, 1)) - 1.5, _UNLIKE
        self._stretches[context] = None
        if stored and signature:
            gains = signature.gains(stored)
            stretch = worst_stretch(gains)
            known = gains.sum()
            if len(stretch) <= 0.6 * signature.length:
                self._stretches[context] = stretch
                partial = max(known - gains[stretch].sum() - _STRETCH, _UNLIKE)
        elif stored and (probes := exemplars(episodes_of(_latest(run)), watch["typical"], probes=True)):
            known += max(Signature(probes[:1]).gains(stored).sum(), 0.0)

        repeats, probed, contradictions = retest(run, watch.facts)
        record = self._watch["tests"], self._watch["failures"]
        doubt = contradictions * test_nats(*record, True) + repeats * test_nats(*record, False)
        if doubt > 1:
            return min(known, 0.0) + max(-3 * doubt, _REFUTED), partial
        return (max(known, 0.0) + _PROBE, _UNLIKE) if probed else (known, partial)

    def region(self, start: int, stop: int, base: int) -> Region | None:
        stretch = self._stretches[base]
        return None if stretch is None else [{"step": place} for place in stretch]

    def same_region(self, one: Region, other: Region) -> bool:
        """A stretch's ends move with every few episodes."""
        return one == other or any(entry in other for entry in one)

    def activate(self, context: int, *, afresh: bool) -> None:
        self.active, before = context, self._watch
        if not afresh:
            return
        tape = _latest(self.tape(context))
        ends = np.flatnonzero(tape & ENDS)
        self._watch = Watch(self._patience, tape[: ends[-1] + 1] if len(ends) else None)
        for name in EPISODE + RECORD:
            self._watch.gauges[name] = before[name]
        begun = len(tape) > 0 and not tape[-1] & ENDS
        self._watch.gauges["excused"] = begun or before["place"] > 0
        self._watch.gauges["surprised"] |= begun and before["place"] == 0  # its first actions went by unwatched

    def state(self) -> State:
        return super().state() | {"settled": self.rules is _SETTLED, "watch": self._watch.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.rules = _SETTLED if state["settled"] else _UNSETTLED
        self._watch.restore(state["watch"])


def _latest(rows: Rows) -> Rows:
    """At most KEPT steps, from the start of an episode."""
    if len(rows) < KEPT:
        return rows
    return rows[-KEPT:][np.argmax(rows[-KEPT:] & ENDS > 0) + 1 :]
