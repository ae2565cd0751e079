"""Actions alone: the table model serves them, until their episodes show that they are a learner's.

A learner's actions change as it learns, which the table would take for a change of the world.
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.layout import Layout
from scd.models.base import Floats, Model, State, Weighing
from scd.models.routes import RoutesModel
from scd.models.routes.triage import Triage
from scd.models.table import SequenceModel
from scd.models.tapes import ENDS, Rows, row_of
from scd.settings import Settings
from scd.steps import TERMINATED, Batch
from scd.verdicts import Region

_HELD = 0.99  # the score of an alarm that has to wait
_NO_ENDS = np.zeros(0, np.int64)


class Steps(NamedTuple):
    for_table: Any
    for_routes: Rows | None
    ends: NDArray[np.int64]


class ActionsModel(Model):
    """Passes every call on to `serving`. From the first episode end, the routes model keeps a log of the steps."""

    def __init__(self, layout: Layout, settings: Settings) -> None:
        self._table, self._routes = SequenceModel(layout, settings), RoutesModel(layout, settings)
        self._routes.vocabulary = self._table.vocabulary
        self.serving: Model = self._table
        self._triage: Triage | None = None
        self._open = False
        self._contexts, self._active = [0], 0

    @property
    def rules(self) -> Any:  # type: ignore[override]
        return self.serving.rules

    @property
    def armed(self) -> bool:
        return self.serving.armed and not (self._open and self._triage and not self._triage.trusted)

    @property
    def deputy(self) -> Model:
        return self if self._open else self.serving

    def encode(self, batch: Batch) -> Steps:
        if self.serving is self._routes:
            return Steps(None, self._routes.encode(batch), _NO_ENDS)
        if self._open or (self._triage is None and batch.flags.any()):
            return Steps(self._table.encode(batch), self._routes.encode(batch), np.flatnonzero(batch.flags & ENDS))
        return Steps(self._table.encode(batch), None, _NO_ENDS)

    def watch(self, rows: Steps, start: int, stop: int, scores: Floats) -> int:
        triage, packed = self._triage, rows.for_routes
        if self.serving is self._routes:
            assert packed is not None
            return self._routes.watch(packed, start, stop, scores)
        if packed is None or (triage and not self._open):
            return self._table.watch(rows.for_table, start, stop, scores)

        ahead = rows.ends[rows.ends.searchsorted(start) :][: triage.due - triage.episodes if triage else 1]
        if len(ahead) == (triage.due - triage.episodes if triage else 1):
            stop = min(stop, int(ahead[-1]) + 1)
        stop = self._table.watch(rows.for_table, start, stop, scores)
        ends = ahead[ahead < stop]
        if triage:
            self._routes.keep(packed[start:stop])
        steps = (ends + self._table.steps - stop).tolist()
        scores[stop - 1] = self._attend(scores[stop - 1], steps, (packed[ends] & TERMINATED > 0).tolist())
        return stop

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        score = self.serving.watch_one(state, action, reward, next_state, terminated, truncated, probing)
        if score is None or not (self._open or ((terminated or truncated) and self._triage is None)):
            return score
        if self._open:
            self._routes.keep_one(row_of(self._table.vocabulary.codes[action], terminated, truncated, probing))
        if terminated or truncated:
            return self._attend(score, [self._table.steps - 1], [terminated])
        return score if score < 1 else self._attend(score, [], [])

    def _attend(self, score: float, ends: list[int], terminated: list[bool]) -> float:
        """After the table has taken steps: the score that stands for the last of them."""
        if self._triage is None:
            if not ends:
                return score
            self._triage, self._open, self._routes.now = Triage(ends[0]), True, self._table.steps
        triage, table = self._triage, self._table
        triage.count(ends, terminated)
        stands = False
        if score >= 1:
            stands = triage.hear_alarm(self._routes, table.place(max(1, table.steps - table.rules.memory)))
        if not stands and triage.finding == "open" and triage.episodes >= triage.due:
            stands = triage.look(self._routes)
        self._open = triage.finding == "open"
        if triage.finding == "learner":
            self.serving = self._routes
            self._routes.take_over(self._contexts, self._active)
            return 0.0
        if score >= 1 and not stands:
            table.activate(self._active, afresh=False)
            return _HELD
        return max(score, 1.0) if stands else score

    def place(self, earliest: int) -> int:
        if self.serving is self._routes or self._triage is None or (held_from := self._triage.held_from) is None:
            return self.serving.place(earliest)
        self._triage.held_from = None
        return max(held_from, earliest)

    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        return self.serving.weigh(start, stop, contexts)

    def region(self, start: int, stop: int, base: int) -> Region | None:
        return self.serving.region(start, stop, base)

    def disagreement(self, start: int, split: int, stop: int) -> float:
        return self.serving.disagreement(start, split, stop)

    def same_region(self, one: Region, other: Region) -> bool:
        return self.serving.same_region(one, other)

    def stale(self, region: Region) -> Region:
        return self.serving.stale(region)

    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        self._contexts.append(context)
        self.serving.create(context, start, stop, base)

    def learn(self, context: int, start: int, stop: int) -> None:
        self.serving.learn(context, start, stop)

    def unlearn(self, context: int, start: int, stop: int) -> None:
        self.serving.unlearn(context, start, stop)

    def drop(self, context: int) -> None:
        self._contexts.remove(context)
        self.serving.drop(context)

    def activate(self, context: int, *, afresh: bool) -> None:
        self._active = context
        if afresh and self._triage:
            self._triage.held_from = None
        self.serving.activate(context, afresh=afresh)

    @property
    def nbytes(self) -> int:
        return self._table.nbytes + self._routes.nbytes * (self._triage is not None)

    def state(self) -> State:
        state: State = {"contexts": list(self._contexts), "active": self._active}
        state["triage"] = self._triage and asdict(self._triage)
        if self.serving is self._table:
            state["table"] = self._table.state()
        if self._open or self.serving is self._routes:
            state["routes"] = self._routes.state()
        return state

    def restore(self, state: State) -> None:
        self._contexts, self._active = list(state["contexts"]), state["active"]
        self._triage = state["triage"] and Triage(**state["triage"])
        self._open = self._triage is not None and self._triage.finding == "open"
        if "routes" in state:
            self._routes.restore(state["routes"])
            self.serving = self._routes
        if "table" in state:
            self._table.restore(state["table"])
            self.serving, self._routes.vocabulary = self._table, self._table.vocabulary
