"""Sends a learner's steps to a detector, a few at a time."""

from typing import Literal, Protocol

from scd.errors import InvalidInput
from scd.steps import Batch
from scd.verdicts import ContextInfo, Report, ScoreCurve
from scd_client.learners.tape import Transition

Send = Literal["transitions", "actions"]


class AnyDetector(Protocol):
    """An embedded detector or a remote stream."""

    @property
    def steps(self) -> int: ...

    @property
    def context(self) -> int: ...

    def feed(self, batch: Batch, /) -> Report: ...

    def contexts(self) -> list[ContextInfo]: ...

    def scores(self) -> ScoreCurve: ...


class Sender:
    def __init__(self, detector: AnyDetector, send: Send, check_every: int) -> None:
        if check_every < 1:
            raise InvalidInput(f"must be at least 1, not {check_every}", "check_every")
        self._detector, self._send, self._check_every = detector, send, check_every
        self._waiting: list[tuple[Transition, int | None]] = []

    def send(self, step: Transition, trial: int | None) -> Report | None:
        """The detector's answer, if it was asked."""
        self._waiting.append((step, trial))
        if len(self._waiting) < self._check_every and not (step.terminated or step.truncated):
            return None
        steps, trials = zip(*self._waiting, strict=True)
        self._waiting = []
        states, actions, rewards, next_states, terminated, truncated = zip(*steps, strict=True)
        columns = {"actions": actions}
        if self._send == "transitions":
            columns |= {"states": states, "next_states": next_states, "rewards": rewards}
        if step.terminated or step.truncated:
            columns |= {"terminated": terminated, "truncated": truncated}
        if any(trial is not None for trial in trials):
            columns["trials"] = trials
        return self._detector.feed(Batch.parse(columns))
