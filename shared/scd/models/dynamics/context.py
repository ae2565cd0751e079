"""A stored context: a bounded set of exemplary steps, and the fit to them."""

from typing import Self

import numpy as np

from scd.jit import kernel
from scd.models.base import Floats, State
from scd.models.dynamics.features import Indices, design
from scd.models.dynamics.fit import fit_to
from scd.models.dynamics.history import FLAGS, STEP, TRAJECTORY, History
from scd.models.dynamics.prediction import Fit
from scd.steps import PROBING

MEMORY = 2048
"""How many steps a verdict stays open, and so how many wait before they are passed over."""
CAPACITY = 3072
SNIPPET = 12
"""Exemplars are kept in short runs along a trajectory, which show how one step's error carries into the next."""


class Context:
    def __init__(self, history: History, waiting: int = 0) -> None:
        self._history = history
        self.exemplars = history.run(0, 0).copy()
        self.boxes = np.zeros((0, 2, history.states))
        """Where the context differs from its base, if it has one."""
        self.is_patchy = False
        """Whether it differs from another context on only some steps."""
        self.fit: Fit | None = None
        self.born = self.waiting = self.stop = waiting
        """The steps from `waiting` to `stop` are this context's, but not yet among its exemplars."""
        self.taught = self.fitted = 0
        """How many steps it has been given: before `waiting`, and when it was last fitted."""

    @property
    def backlog(self) -> int:
        return self.stop - self.waiting

    @property
    def lag(self) -> int:
        """The latest steps are left waiting, since a change among them may not have been noticed yet."""
        return min(96, (self.taught + self.backlog) // 4)

    @property
    def is_tentative(self) -> bool:
        """Whether it has seen little of the very part that sets it apart, which will still surprise it."""
        return self.is_patchy and self.taught + self.backlog < MEMORY

    @property
    def nbytes(self) -> int:
        return 2 * self.exemplars.nbytes  # the fit is never much larger

    def next_check(self) -> int:
        return self.stop + min(max((self.taught + self.backlog) // 6, 8), 256)

    def would_learn(self, news: float) -> bool:
        """Whether a new fit is worth its cost, given how many recent steps were unfamiliar or surprising."""
        if news >= min(32 + self.taught / 100, 200) and self.backlog >= 2 * self.lag:
            return True
        growth = 1.5 if self.fitted < 600 else 2.0 if len(self.exemplars) <= CAPACITY - SNIPPET else 4.0
        return self.taught + self.backlog - self.lag >= max(growth * self.fitted, self._least)

    def absorb(self) -> None:
        """Make exemplars of the waiting steps, and fit again."""
        rows = self._history.run(self.waiting, self.stop - self.lag)
        rows = rows[rows[:, FLAGS] < PROBING]
        self.pass_over(self.stop - self.lag)
        if len(rows):
            self.exemplars = np.vstack([self.exemplars, rows[np.argsort(rows[:, TRAJECTORY], kind="stable")]])
            if len(self.exemplars) > CAPACITY:
                self.exemplars = self.exemplars[self._worth_keeping()]
            self._refit()

    def mark(self, boxes: Floats) -> None:
        """Fit the edges of a changed region exactly, which a smooth regression would blur."""
        if not np.array_equal(boxes, self.boxes):
            self.boxes = boxes
            self._refit()

    def pass_over(self, step: int) -> None:
        self.taught += step - self.waiting
        self.waiting = step

    def take_back(self, start: int) -> None:
        """Forget the steps from `start` on."""
        self.stop = start
        if start < self.waiting:
            self.taught, self.waiting = max(0, self.taught - self.waiting + start), start
        if not (earlier := self.exemplars[:, STEP] < start).all():
            self.exemplars = self.exemplars[earlier]
            self._refit()

    @property
    def _least(self) -> int:
        return 48 + 3 * self._history.inputs

    def _refit(self) -> None:
        self.fit, self.fitted = None, 0
        if len(self.exemplars) >= self._least:
            self.fit = fit_to(self.exemplars, self._history.states, self._history.inputs, self.boxes)
            self.fitted = self.taught

    def _worth_keeping(self) -> Indices:
        """Two thirds of the snippets are spread over every place ever visited, and the rest evenly over time."""
        middles = self.exemplars[(SNIPPET - 1) // 2 :: SNIPPET]
        wanted = CAPACITY // SNIPPET
        kept = np.zeros(len(middles), bool)
        if (fit := self.fit) is not None:
            linear = design(np.ascontiguousarray(middles), fit.inputs, fit.marks, fit.terms[1 + fit.axes])
            kept[spread(linear, wanted * 2 // 3)] = True
        lots = middles[:, STEP] * 0.6180339887498949 % 1
        snippets = np.sort(np.argsort(np.where(kept, -1, lots), kind="stable")[:wanted])
        rows = (snippets[:, None] * SNIPPET + np.arange(SNIPPET)).ravel()
        return np.asarray(rows[rows < len(self.exemplars)])

    def state(self) -> State:
        counts = [self.born, self.waiting, self.stop, self.taught, self.fitted, self.is_patchy]
        return {
            "exemplars": self.exemplars,
            "boxes": self.boxes,
            "fit": self.fit and self.fit._asdict(),
            "counts": counts,
        }

    @classmethod
    def restored(cls, history: History, state: State) -> Self:
        context = cls(history)
        context.exemplars, context.boxes = np.array(state["exemplars"]), np.array(state["boxes"])
        context.fit = Fit(**{name: np.array(part) for name, part in state["fit"].items()}) if state["fit"] else None
        context.born, context.waiting, context.stop, context.taught, context.fitted, context.is_patchy = state["counts"]
        return context


@kernel
def spread(points: Floats, count: int) -> Indices:
    """Pick columns of `points`, each time the one farthest from all that were picked before."""
    size = points.shape[1]
    picked, nearest, distances = np.empty(count, np.int64), np.empty(size), np.zeros(size)
    latest = 0
    for k in range(count):
        picked[k] = latest
        for axis in points:
            origin = axis[latest]
            for at in range(size):
                distances[at] += (axis[at] - origin) ** 2
        farthest = 1e-9
        for at in range(size):
            nearest[at] = min(nearest[at], distances[at]) if k else distances[at]
            distances[at] = 0.0
            if nearest[at] > farthest:
                latest, farthest = at, nearest[at] * 1.0001
    return picked
