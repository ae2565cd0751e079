"""The detector that users hold."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from copy import copy
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from scd import archive
from scd.history import stored_contexts
from scd.layout import Layout
from scd.models.base import Model, State
from scd.samples import decoded
from scd.settings import Kind, Method, Settings
from scd.steps import DATA, Batch
from scd.stream import Stream, recorded_layout, recorded_runs
from scd.verdicts import ContextInfo, Event, Report, ScoreCurve, Verdict

_NO_CHANGE = Verdict.NO_CHANGE
_TRUTH_TYPES = {bool, np.bool_}
_SHORT_CUT_STEPS = 1024  # single steps between tidy-ups


class Detector:
    """Watches one stream of steps, and says when its world changes, whether it was seen before, and what part changed.

    >>> detector = Detector()
    >>> report = detector.update_many(actions=[0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 100)
    >>> report.verdict, report.context, report.events[-1].changed_at
    ('new_context', 1, 400)
    """

    def __init__(
        self,
        *,
        kind: Kind | None = None,
        false_alarm_every: int = 100_000,
        method: Method = "evidence",
        learner: bool | None = None,
    ) -> None:
        self.settings = Settings(kind=kind, false_alarm_every=false_alarm_every, method=method, learner=learner)
        self.rebuilt = False
        """Whether the contexts were rebuilt from stored steps, for want of a state that this version can read."""
        self._stream: Stream | None = None
        self._deputy: Model | None = None
        self._absent: tuple[bool, ...] = ()
        self._copies = False
        self._tidy_at = self._sample_until = 0

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        return cls(**asdict(settings))

    def update(
        self,
        action: Any = None,
        *,
        state: Any = None,
        reward: Any = None,
        next_state: Any = None,
        terminated: Any = False,
        truncated: Any = False,
        probing: Any = False,
    ) -> Report:
        """Take one step."""
        stream, model = self._stream, self._deputy
        if not (terminated is truncated is probing is False):
            plain_flags = {type(terminated), type(truncated), type(probing)} <= _TRUTH_TYPES
            model = stream.model if stream and plain_flags else None
        if model is None or (state is None, action is None, next_state is None, reward is None) != self._absent:
            score = None
        else:
            score = model.watch_one(state, action, reward, next_state, terminated, truncated, probing)
        if score is None or stream is None or model is None:
            return self.feed(Batch.of_step(state, action, next_state, reward, terminated, truncated, probing))

        judge = stream.judge
        judge.now = now = judge.now + 1
        stream.score = score
        stream.curve.waiting.append(score)
        if now <= self._sample_until:
            step = (state, action, next_state, reward, terminated, truncated, probing)
            stream.samples.waiting.append(tuple(map(copy, step)) if self._copies else step)
        if score >= 1.0 or now >= self._tidy_at:
            stream.curve.flush()
            return self._report(stream.attend())
        if model is stream.model:
            self._deputy = model.deputy
        return Report(_NO_CHANGE, judge.contexts[0], now + judge.unseen, score, model.armed, judge.candidates[:], [])

    def update_many(
        self,
        actions: Any = None,
        *,
        states: Any = None,
        rewards: Any = None,
        next_states: Any = None,
        terminated: Any = None,
        truncated: Any = None,
        probing: Any = None,
    ) -> Report:
        """Take a batch of steps, as columns of equal length: whole, or not at all."""
        data = {"states": states, "actions": actions, "next_states": next_states, "rewards": rewards}
        return self.feed(Batch.parse(data | {"terminated": terminated, "truncated": truncated, "probing": probing}))

    def feed(self, batch: Batch) -> Report:
        """As `update_many`, for a batch that is parsed already."""
        if not len(batch):
            return self.report()
        stream = self._stream or Stream(Layout.of(batch, self.settings.kind), self.settings)
        events = stream.take(batch)
        if self._stream is None:
            self._begin(stream)
        return self._report(events)

    def report(self) -> Report:
        """Where the stream stands, without events."""
        return self._report([])

    @property
    def steps(self) -> int:
        return self._stream.steps if self._stream else 0

    @property
    def context(self) -> int:
        return self._stream.judge.contexts[0] if self._stream else 0

    @property
    def layout(self) -> Layout | None:
        return self._stream.layout if self._stream else None

    @property
    def nbytes(self) -> int:
        """Roughly the memory that the detector holds."""
        if self._stream is None:
            return 1_000
        return 50_000 + 500 * len(self._stream.events) + self._stream.samples.nbytes + self._stream.model.nbytes

    def events(self) -> list[Event]:
        """Every event so far, oldest first."""
        return list(self._stream.events) if self._stream else []

    def contexts(self) -> list[ContextInfo]:
        if (stream := self._stream) is None:
            return []
        stored = stored_contexts(stream.events, stream.steps)
        return [replace(info, stale=stream.model.stale(info.region)) if info.region else info for info in stored]

    def scores(self) -> ScoreCurve:
        return self._stream.curve.thinned() if self._stream else ScoreCurve([], [])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file that this and every later version can load. An earlier file stays whole if this fails."""
        target = Path(path).resolve()
        with tempfile.TemporaryDirectory(dir=target.parent) as folder:
            with (draft := Path(folder, target.name)).open("wb") as file:
                file.write(self.to_bytes())
                file.flush()
                os.fsync(file.fileno())
            if target.exists():
                shutil.copymode(target, draft)  # a private file stays so
            draft.replace(target)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls.from_bytes(Path(path).read_bytes())

    def to_bytes(self) -> bytes:
        record: State = {"settings": asdict(self.settings)}
        if self._stream is None:
            return archive.pack(record, {})
        return archive.pack(record | self._stream.record(), self._stream.memory())

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy.deepcopy` and process pools. Models hold views of their own arrays, which pickle cannot keep."""
        return self.from_bytes, (self.to_bytes(),)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls.from_parts(*archive.unpack(data))

    @classmethod
    def from_parts(cls, record: State, memory: State | None) -> Self:
        """From an unpacked archive. Without `memory`, contexts are rebuilt from the record's samples."""
        detector = cls(**record["settings"])
        if "layout" in record:
            stream = Stream(recorded_layout(record), detector.settings, map(Event.from_dict, record["events"]))
            stream.curve.restore(record["curve"])
            if memory is None:
                detector.rebuild(stream, decoded(recorded_runs(record)), record["steps"])
            else:
                stream.restore(record, memory)
                detector._begin(stream)
        return detector

    def rebuild(self, stream: Stream, runs: Iterable[tuple[int, Batch]], steps: int) -> None:
        """Take over a stream that has only its events, and teach it `runs`. See `scd.recovery`."""
        stream.rebuild(runs, steps)
        self.rebuilt = True
        self._begin(stream)

    def _begin(self, stream: Stream) -> None:
        self._stream = stream
        self.settings = replace(self.settings, kind=stream.layout.kind)
        self._absent = tuple(name not in stream.layout.columns for name in DATA)
        self._copies = stream.layout.kind == "continuous"  # environments may write into the same array again
        self.report()

    def _report(self, events: list[Event]) -> Report:
        if (stream := self._stream) is None:
            return Report(_NO_CHANGE, 0, 0, 0.0, False, [], [])
        judge, self._deputy = stream.judge, stream.model.deputy
        self._tidy_at = min(judge.due, judge.now + _SHORT_CUT_STEPS)
        self._sample_until = judge.now + stream.samples.room()
        verdict = events[-1].verdict if events else _NO_CHANGE
        return Report(
            verdict, judge.contexts[0], stream.steps, stream.score, stream.model.armed, [*judge.candidates], events
        )
