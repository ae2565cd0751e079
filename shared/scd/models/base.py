"""What the verdict logic asks of a model.

A model stores contexts, each of which predicts the next step, and remembers its latest steps. It counts steps from 0
in the order taken; `start` and `stop` bound a run of remembered steps, as in a slice. Everything that it does depends
on the steps and on these calls alone, never on where batches were cut.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scd.limits import MAX_CONTEXTS
from scd.steps import Batch
from scd.verdicts import Region

NEVER = 2**62
"""A step that no stream reaches."""

Floats = NDArray[np.float64]
State = dict[str, Any]
"""A model's memory: NumPy arrays, JSON values, and further such dictionaries."""


class Weighing(NamedTuple):
    """Log marginal likelihoods of a run of steps, in nats that can be taken at face value."""

    known: Floats
    """Under each context asked about, unchanged."""
    partial: Floats
    """Under each context with some part redrawn; -inf where that is not offered."""
    new: float
    """Under a context not met before."""


class Rules(NamedTuple):
    """How much evidence the verdict logic wants from this kind of model."""

    memory: int
    """How many of the latest steps can be placed, weighed and unlearned. Older verdicts are final."""
    gate: float = 0.5
    """The share of log(false_alarm_every) by which another explanation must beat "no change" for an alarm to stand."""
    margin: float = 5.0
    """Nats by which another explanation must lead for a verdict to be revised."""
    certain: float = 12.0
    """Nats by which a verdict must lead every rival to be beyond doubt."""
    settle: int = 1000
    """Steps after a change at which a verdict that leads by `certain` becomes final."""
    contexts: int = MAX_CONTEXTS
    """How many contexts can be stored, 3 at least. Beyond it the least recently active is retired."""
    additive: bool = False
    """Whether weighings are true log-likelihoods, so that those of consecutive runs add up."""
    patience: int = 0
    """A change that is fewer steps old than this waits for another step while its verdict is a toss-up."""
    first_review: int = 8
    """The least number of steps between reviews of an open verdict."""
    review_growth: float = 1.5
    """Reviews come when the steps since the change have grown by this factor."""
    return_growth: float = 1.0
    """A further factor for returns, where the watch soon shows up a wrong one by itself."""


class Model(ABC):
    """Starts with context 0, empty and active."""

    rules: Rules
    """May be replaced as the model learns."""

    @property
    @abstractmethod
    def armed(self) -> bool:
        """Whether an alarm can be raised now."""

    # Watch

    @abstractmethod
    def encode(self, batch: Batch) -> Any:
        """Turn a checked batch into rows for `watch`, or raise `InvalidInput` and change nothing."""

    @abstractmethod
    def watch(self, rows: Any, start: int, stop: int, scores: Floats) -> int:
        """Take `rows[start:stop]`: score each step into `scores`, and teach it to the active context.

        Scores are finite and at least 0. A score of 1 or more is an alarm, and ends the call after its step. Returns
        the index of the first row not taken. `activate` follows every alarm.
        """

    def watch_one(
        self, state: Any, action: Any, reward: Any, next_state: Any, terminated: bool, truncated: bool, probing: bool
    ) -> float | None:
        """A short cut for one unchecked step: its score, or None, with nothing taken, if it needs the full checks."""
        return None

    @property
    def deputy(self) -> "Model":
        """For a model that only passes steps on: who may take those without flags directly, until its next call."""
        return self

    # Place

    @abstractmethod
    def place(self, earliest: int) -> int:
        """After an alarm, the likeliest first step of the change: from `earliest` to the latest step."""

    # Judge

    @abstractmethod
    def weigh(self, start: int, stop: int, contexts: Sequence[int]) -> Weighing:
        """Weigh steps that no context holds at present. `contexts[0]` was active before them."""

    @abstractmethod
    def region(self, start: int, stop: int, base: int) -> Region | None:
        """Where the steps just weighed differ from `base`; None if that is too widespread to be called a part."""

    def disagreement(self, start: int, split: int, stop: int) -> float:
        """Nats by which the steps from `split` on contradict what those from `start` showed by themselves."""
        return math.inf

    def same_region(self, one: Region, other: Region) -> bool:
        """Whether two regions, perhaps empty, are too alike for the difference to be worth an event."""
        return one == other

    def stale(self, region: Region) -> Region:
        """The entries of `region` that have not been visited lately."""
        return []

    # Keep the books

    @abstractmethod
    def create(self, context: int, start: int, stop: int, base: int | None) -> None:
        """Store a context made of these steps. With a `base`, it inherits whatever they do not contradict.

        The run is empty when a stream is rebuilt from its record.
        """

    @abstractmethod
    def learn(self, context: int, start: int, stop: int) -> None:
        """Give these steps to a stored context."""

    @abstractmethod
    def unlearn(self, context: int, start: int, stop: int) -> None:
        """Take back the latest steps that a context was given."""

    @abstractmethod
    def drop(self, context: int) -> None:
        """Forget a context. Its number may be created again before the next `watch`."""

    @abstractmethod
    def activate(self, context: int, *, afresh: bool) -> None:
        """Watch against `context` from now on.

        `afresh` clears the evidence gathered so far. Without it the context is the one that was active: after an
        alarm, which did not stand, the evidence is lowered; after a review it is kept.
        """

    # Persist

    @property
    def nbytes(self) -> int:
        """Roughly the memory that the model holds."""
        return _array_bytes(self.state())

    @abstractmethod
    def state(self) -> State:
        """Everything that later steps depend on."""

    @abstractmethod
    def restore(self, state: State) -> None:
        """Continue from `state`, on a model just built with the same layout and settings."""


def _array_bytes(state: State) -> int:
    return sum(_array_bytes(part) if isinstance(part, dict) else getattr(part, "nbytes", 0) for part in state.values())
