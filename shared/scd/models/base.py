"""What the engine and the judge ask of a model: that it predict.

A model keeps what it has learned of each context, and turns steps into signals (`scd.evidence.record.Signals`). It
reads steps as the rows of `scd.evidence.log`; `start` and `stop` bound a run of them, and earlier rows are that run's
past. All that it does depends on the steps and on these calls alone, never on where batches were cut.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from scd.arrays import Floats, Integers, Singles
from scd.evidence.record import Record, Signals
from scd.evidence.samples import Keeping, Sample
from scd.limits import MAX_CONTEXTS
from scd.saving.snapshot import kept
from scd.settings import Settings
from scd.steps.encoding import Encoder
from scd.verdicts import Effect, Region

NEVER = 2**62
"""A step that no stream reaches."""

State = dict[str, Any]
"""NumPy arrays, JSON values, and further such dictionaries."""

_CHUNK = 512  # steps predicted at once. Those after an alarm are wasted


@kept
@dataclass
class Past:
    """What is kept of a context, whatever the model."""

    sample: Sample
    record: Record
    steps: int = 0
    inherited: int = 0
    """The steps of its base, if it knows what that one did."""

    @property
    def experience(self) -> int:
        return self.steps + self.inherited


class Parts(NamedTuple):
    """Evidence against a context, part by part, for a model whose parts are places that steps fall into."""

    numbers: Integers
    nats: Floats


class Replay(NamedTuple):
    """What a context makes of a run of steps that it did not live through."""

    signals: Singles
    fits: Floats
    """Each step's log-likelihood, whole or in a row of terms; NaN where the context has no opinion."""
    parts: Parts | None = None
    details: Any = None
    """Whatever else the model needs to say where the steps differ."""


class Evidence(NamedTuple):
    """A replay, weighed by the context's record."""

    replay: Replay
    by_signal: Floats
    by_part: Floats
    """For each of the replay's parts if it has any, and otherwise for each signal."""
    against: float

    def of_parts(self) -> dict[int, float]:
        numbers = self.replay.parts.numbers.tolist() if self.replay.parts else range(len(self.by_part))
        return dict(zip(numbers, self.by_part.tolist(), strict=True))


@kept
class Difference(NamedTuple):
    share: float
    """How much of the context differs, from 0 to 1."""
    region: Region
    parts: tuple[int, ...]
    """What the region covers, in the model's own numbers. If these stay the same, the region is no news."""
    doubted: tuple[int, ...] = ()
    """Parts that may differ, those of the region among them."""


class Model(ABC):
    """Starts with context 0, empty and active."""

    signals: Signals
    notes = 0
    """Columns of its own that it keeps in each row."""
    memory = 4096
    """How many of the latest steps can be placed and judged. Older verdicts are final."""
    keeping = Keeping(latest=4096)
    most_contexts = MAX_CONTEXTS
    shortest = 1
    """The fewest steps by which a context can be told from another."""
    settle = 256
    """Steps in which a stream shows most of a context."""
    inherits = False
    """Whether a context made by a partial change keeps what its base knew of the other parts."""
    adds_up = True
    """Whether the evidence of a replayed run is about the sum of its stretches', as when steps are scored singly."""
    relearns = False
    """Whether a context can cheaply unlearn any number of its latest steps, and a new one learn them."""
    armed = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        kept(cls)

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        self.encoder, self.active = encoder, 0

    # Predict

    @abstractmethod
    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        """The active context's signals, one row a step: for new steps, or for its latest as if they were new."""

    @abstractmethod
    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        """For steps that the context has not been given."""

    @abstractmethod
    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        """Where a run of steps differs from a context that it contradicts."""

    def watch(self, rows: Floats, start: int, stop: int, record: Record) -> int:
        """Hand new steps' signals to the active context's record. Returns the first row that it did not take."""
        return record.take(self.predict(rows, start, min(stop, start + _CHUNK)), rows, start)

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int | None:
        """The row from which a signal has been gathering evidence, if it does so by itself, as every scan does."""
        return None

    def observations(self, run: Floats) -> int:
        """How many times a run of steps has had something to say."""
        return len(run)

    def review_age(self, age: int) -> int:
        """When a verdict on so many steps is worth another look."""
        return max(2 * age, age + 16)

    def effects(self, context: int, past: Past, rows: Floats, start: int, stop: int) -> list[Effect]:
        """How a run of steps differs from the context before it, output by output."""
        return []

    def stale(self, region: Region, latest: Floats) -> Region:
        """The entries of `region` that have not been visited lately."""
        return []

    # Learn

    @abstractmethod
    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        """Store an empty context that followed `like`, or is `like` but for a difference."""

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:  # noqa: B027
        """Note that these steps are the context's. The steps that `watch` took are the active context's already."""

    @abstractmethod
    def unlearn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        """Note that a context's latest steps were not its own."""

    @abstractmethod
    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        """Bring a context up to date with its steps before `until`. Returns how many more it then wants to have."""

    def shelve(self, context: int) -> None:  # noqa: B027
        """Note that a context was left, and that no verdict will be held against it any more."""

    def rethink(self, pasts: Mapping[int, Past], until: int) -> bool:
        """Learn what holds in all contexts. Returns whether it sees them anew, so that some may prove to be one."""
        return False

    @abstractmethod
    def drop(self, context: int, heir: int | None) -> None:
        """Forget a context. An `heir` has proved to be the same, and gets its steps."""

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        """Predict by `context` from now on. The others are in the order in which they are likely to follow it."""
        self.active = context

    # Last

    @property
    @abstractmethod
    def nbytes(self) -> int:
        """Roughly the memory that the model holds."""

    def counts(self) -> State:
        """What the contexts' samples do not show, in a form that any later version can read."""
        return {}

    def adopting(self, counts: State, pasts: Mapping[int, Past]) -> AbstractContextManager[None]:
        """Take what some version's `counts` gave. Meanwhile the contexts are taught their samples."""
        return nullcontext()


def silence(signals: Signals, steps: int) -> Replay:
    """No opinion on any step."""
    silent = np.zeros((steps, signals.width), np.float32)
    silent[:, signals.first_score :] = np.nan
    return Replay(silent, np.full(steps, np.nan))
