"""Models of symbol sequences in which a context is simply its latest steps."""

from abc import abstractmethod
from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from scd.models.base import Floats, Model, State
from scd.steps import TERMINATED, TRUNCATED, Batch, flags_of
from scd.vocabulary import Vocabulary

Rows = NDArray[np.int32]
"""One entry a step: its symbol's code, shifted left over its flags."""

FLAG_BITS = 3
ENDS = TERMINATED | TRUNCATED
MEMORY = 1 << 15
KEPT = 1 << 13
"""How many steps of a context say what it is like."""

_SYMBOL_TYPES = (int, str, np.int64)


def row_of(code: int, terminated: bool, truncated: bool, probing: bool) -> int:
    return code << FLAG_BITS | flags_of(terminated, truncated, probing)


class TapeModel(Model):
    def __init__(self) -> None:
        self.vocabulary = Vocabulary()
        self.now = self.active = 0
        self._latest = array("i")
        self._tapes = {0: array("i")}
        self._row, self._score = np.zeros(1, np.int32), np.zeros(1)

    @abstractmethod
    def score(self, rows: Rows, scores: Floats) -> int:
        """Score rows until one is an alarm, and return how many were taken. `now` is still the first row's step."""

    def encode(self, batch: Batch) -> Rows:
        [codes] = self.vocabulary.encode(batch.data())
        return codes << FLAG_BITS | batch.flags

    def watch(self, rows: Rows, start: int, stop: int, scores: Floats) -> int:
        stop = start + self.score(rows[start:stop], scores[start:stop])
        self.keep(rows[start:stop])
        return stop

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        code = self.vocabulary.codes.get(action) if type(action) in _SYMBOL_TYPES else None
        if code is None:
            return None
        self._row[0] = row = row_of(code, terminated, truncated, probing)
        self.score(self._row, self._score)
        self.keep_one(row)
        return self._score.item()

    def keep(self, rows: Rows) -> None:
        """Remember the next steps, and give them to the active context."""
        self.now += len(rows)
        taken = rows[-MEMORY - KEPT :].tobytes()
        self._latest.frombytes(taken)
        self._tapes[self.active].frombytes(taken)
        self._trim()

    def keep_one(self, row: int) -> None:
        self.now += 1
        self._latest.append(row)
        self._tapes[self.active].append(row)
        if not self.now % KEPT:
            self._trim()

    def _trim(self) -> None:
        for tape in (self._latest, self._tapes[self.active]):
            if len(tape) > 2 * MEMORY:
                del tape[: -MEMORY - KEPT]

    def run(self, start: int, stop: int) -> Rows:
        first = self.now - len(self._latest)
        return np.array(self._latest[max(start - first, 0) : max(stop - first, 0)], np.int32)

    def tape(self, context: int) -> Rows:
        return np.array(self._tapes[context][-KEPT:], np.int32)

    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        self._tapes[context] = array("i")
        self.learn(context, start, stop)

    def learn(self, context: int, start: int, stop: int) -> None:
        self._tapes[context].frombytes(self.run(start, stop).tobytes())

    def unlearn(self, context: int, start: int, stop: int) -> None:
        tape = self._tapes[context]
        del tape[max(0, len(tape) - (stop - start)) :]

    def drop(self, context: int) -> None:
        del self._tapes[context]

    @property
    def nbytes(self) -> int:
        """The tapes, the symbols, and a subclass's tables of fixed size."""
        return 4 * (len(self._latest) + sum(map(len, self._tapes.values()))) + 150 * len(self.vocabulary) + 200_000

    def state(self) -> State:
        tapes = {"latest": self._latest} | {str(context): tape for context, tape in self._tapes.items()}
        return {
            "symbols": self.vocabulary.symbols,
            "now": self.now,
            "active": self.active,
            "tapes": {name: np.array(tape[-MEMORY - KEPT :], np.int32) for name, tape in tapes.items()},
        }

    def restore(self, state: State) -> None:
        self.vocabulary, self.now, self.active = Vocabulary(state["symbols"]), state["now"], state["active"]
        tapes = {name: array("i", tape.tobytes()) for name, tape in state["tapes"].items()}
        self._latest = tapes.pop("latest")
        self._tapes = {int(context): tape for context, tape in tapes.items()}
