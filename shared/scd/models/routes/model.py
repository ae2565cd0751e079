"""A context is its latest episodes. All else that is known of it is worked out from them."""

import math
from collections.abc import Sequence

import numpy as np

from scd.layout import Layout
from scd.models.base import Floats, Rules, State, Weighing
from scd.models.routes.facts import outcome_nats, retest
from scd.models.routes.gauge import EPISODE, RECORD
from scd.models.routes.signature import Signature, Stay, coped_with, worst_stretch
from scd.models.routes.watch import Watch
from scd.models.tapes import ENDS, KEPT, MEMORY, Rows, TapeModel
from scd.settings import Settings
from scd.steps import PROBING
from scd.verdicts import Region

_PATIENT = Rules(MEMORY, margin=3.0, settle=MEMORY)
_PROMPT = _PATIENT._replace(review_growth=1.1)  # while the agent probes, any episode may settle the verdict
_CONFIRMED = _PATIENT._replace(settle=0)

_PROBE = 15.0  # nats for a context whose own route, tried as a probe, ends where it used to
_REFUTED = -30.0
_UNLIKE, _DETOUR = -6.0, 3.0  # the least for a partial change, in general and for a detour
_STRETCH = 2.0  # nats to say where a partial change lies
_WIDEST = 0.6  # the share of a route beyond which each place of a partial change costs a nat


class RoutesModel(TapeModel):
    def __init__(self, layout: Layout, settings: Settings) -> None:
        super().__init__()
        self.rules = _PATIENT
        self._patience = settings.false_alarm_every
        self._watch, self._alarmed = Watch(self._patience), False
        self._stretches: dict[int, range] = {}

    @property
    def armed(self) -> bool:
        return self._watch.armed

    def score(self, rows: Rows, scores: Floats) -> int:
        taken = self._watch.take(rows, scores)
        self._alarmed = scores.item(taken - 1) >= 1
        return taken

    def place(self, earliest: int) -> int:
        watch = self._watch
        age: int = max(watch["risen"], watch["exchanged"] * (watch["exchange"] > watch["level"] / 2))
        return max(earliest, self.now - max(age, 1))

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        if self._watch["evidence"] > 0 and not self._alarmed:  # a review leaves out what may be the next change
            stop = min(stop, self.now - self._watch["risen"])
        run = self.run(start, stop)
        recent = Stay(_latest(run), self._patience)
        signature = Signature(settled) if recent.watch.armed and (settled := recent.settled()) else None
        self.rules, self._stretches = _PROMPT if (run[-256:] & PROBING).any() else _PATIENT, {}
        known, partial = np.empty(len(contexts)), np.full(len(contexts), _UNLIKE)
        for index, context in enumerate(contexts):
            stay = Stay(_latest(self.tape(context)), self._patience)
            # With nothing to go by, a stored context stays a candidate, just behind the leader.
            known[index] = max(partial[0] * (index > 0), 0) + math.log(max(len(contexts) - 1, 1)) - 1.5
            if stored := stay.characteristic():
                coped = coped_with(run, stay.typical) if index == 0 else []
                if signature:
                    known[index], partial[index] = self._compare(signature, stored, context, detour=bool(coped))
                elif coped:
                    _, partial[index] = self._compare(Signature(coped), stored, context, detour=True)
                elif probes := recent.near(stay.typical, probes=True):
                    known[index] += max(Signature(probes[:1]).gains(stored).sum(), 0.0)

            repeats, confirmations, contradictions = retest(run, stay.watch.facts)
            record = self._watch["tests"], self._watch["failures"]
            if (doubt := contradictions * outcome_nats(*record, True) + repeats * outcome_nats(*record, False)) > 1:
                known[index] = min(known[index], 0.0) + max(-3 * doubt, _REFUTED)
            elif confirmations:
                known[index], partial[index] = max(known[index], 0.0) + _PROBE, _UNLIKE
                self.rules = _CONFIRMED
            if index == 0:  # the alarm's evidence, most of which lapses if the episodes are again as long as they were
                restored = signature and abs(signature.length - stay.typical) <= 0.1 * stay.typical
                known[0] -= math.log(self._patience) / (3 if restored else 1)
        return Weighing(known, partial, 0.0)

    def _compare(self, signature: Signature, stored: list[Rows], context: int, *, detour: bool) -> tuple[float, float]:
        """The log Bayes factors, against a new route, of a stored one and of it with one stretch redrawn.

        A `detour` that the learner found without getting lost shows that most of what it knew still holds.
        """
        gains = signature.gains(stored)
        stretch = worst_stretch(gains)
        known, loss = gains.sum(), -gains[stretch].sum()
        if loss < _STRETCH:
            return known, _UNLIKE
        self._stretches[context] = stretch
        too_wide = max(len(stretch) - _WIDEST * signature.length, 0)
        return known, max(known + loss - _STRETCH - too_wide, _DETOUR if detour else _UNLIKE)

    def region(self, start: int, stop: int, base: int) -> Region | None:
        stretch = self._stretches.get(base)
        return None if stretch is None else [{"step": place} for place in stretch]

    def same_region(self, one: Region, other: Region) -> bool:
        """A stretch's ends move with every few episodes."""
        return one == other or any(entry in other for entry in one)

    def activate(self, context: int, *, afresh: bool) -> None:
        """A context that only gets another verdict keeps its evidence, or a review could wipe out a coming alarm."""
        if self._alarmed or context != self.active:
            self._watch_anew(context)

    def take_over(self, contexts: list[int], active: int) -> None:
        """Begin to serve a stream of which only a log was kept. The other contexts were no routes, and stay empty."""
        self.drop(0)
        for context in contexts:
            self.create(context, self.now - MEMORY * (context == active), self.now, None)
        self._watch_anew(active)

    def _watch_anew(self, context: int) -> None:
        self.active, self._alarmed, before = context, False, self._watch
        tape = _latest(self.tape(context))
        ends = np.flatnonzero(tape & ENDS)
        self._watch = Watch(self._patience, tape[: ends[-1] + 1] if len(ends) else None)
        for name in EPISODE + RECORD:
            self._watch.gauges[name] = before[name]
        begun = len(tape) > 0 and not tape[-1] & ENDS
        self._watch.gauges["excused"] = begun or before["place"] > 0
        self._watch.gauges["surprised"] |= begun and before["place"] == 0  # its first actions went by unwatched

    def state(self) -> State:
        return super().state() | {"rules": list(self.rules), "watch": self._watch.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.rules = Rules(*state["rules"])
        self._watch.restore(state["watch"])


def _latest(rows: Rows) -> Rows:
    """At most KEPT steps, from the start of an episode."""
    if len(rows) < KEPT:
        return rows
    return rows[-KEPT:][np.argmax(rows[-KEPT:] & ENDS > 0) + 1 :]
