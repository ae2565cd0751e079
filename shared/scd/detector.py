"""The detector that users hold."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from scd.judge.history import spans, stored_contexts
from scd.models import choice
from scd.models.base import State
from scd.saving import archive, lasting, rebuilding
from scd.saving.snapshot import freeze, thaw
from scd.settings import Kind, Method, Settings
from scd.steps import Batch, flags_of
from scd.steps.layout import Layout
from scd.stream import Stream
from scd.verdicts import ContextInfo, Event, Report, ScoreCurve, Verdict

_NO_CHANGE = Verdict.NO_CHANGE
_TRUTHS = (bool, np.bool_)


class Detector:
    """Watches one stream of steps, and says when its world changes, whether it was seen before, and what part changed.

    The arguments are those of `Settings`. A detector is for one thread at a time.

    Examples:
        >>> detector = Detector()
        >>> report = detector.update_many(actions=[0, 1, 2, 3] * 100 + [3, 2, 1, 0] * 100)
        >>> report.verdict, report.context, report.events[-1].changed_at
        ('new_context', 1, 400)
    """

    model_for = staticmethod(choice.model_for)
    """A subclass can name a model of its own here."""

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
        trial: Any = None,
        time: Any = None,
    ) -> Report:
        """Take one step. `trial` is the stored context whose policy chose it, if it was not the active one's."""
        stream, step, flags = self._stream, (state, action, next_state, reward), 0
        if not (terminated is truncated is probing is False):
            are_truths = type(terminated) in _TRUTHS and type(truncated) in _TRUTHS and type(probing) in _TRUTHS
            stream, flags = (stream, flags_of(terminated, truncated, probing)) if are_truths else (None, 0)
        if stream is None or trial is not None or not stream.take_known(step, flags, time):
            return self.feed(Batch.of_step(*step, terminated, truncated, probing, trial, time))
        now, judge = stream.log.now, stream.judge
        if stream.score < 1.0 and now < judge.due:
            return Report(
                _NO_CHANGE, stream.contexts.active, now, stream.score, stream.model.armed, judge.candidates.copy(), []
            )
        earlier = len(judge.events)
        stream.attend()
        return self._report(judge.events[earlier:])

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
        trials: Any = None,
        times: Any = None,
    ) -> Report:
        """Take a batch of steps, as columns of equal length: whole, or not at all. `states` alone may be a table."""
        data = {"states": states, "actions": actions, "next_states": next_states, "rewards": rewards}
        flags = {"terminated": terminated, "truncated": truncated, "probing": probing}
        return self.feed(Batch.parse(data | flags | {"trials": trials, "times": times}))

    def feed(self, batch: Batch) -> Report:
        """As `update_many`, for a batch that is parsed already."""
        if not len(batch):
            return self.report()
        stream = self._stream or self.new_stream(Layout.of(batch, self.settings.kind))
        earlier = len(stream.judge.events)
        stream.take(batch)
        if self._stream is None:
            self._begin(stream)
        return self._report(stream.judge.events[earlier:])

    def new_stream(self, layout: Layout) -> Stream:
        return Stream(layout, self.settings, self.model_for(layout, self.settings))

    def report(self) -> Report:
        """Where the stream stands, without events."""
        return self._report([])

    @property
    def steps(self) -> int:
        """How many steps have been taken."""
        return self._stream.log.now if self._stream else 0

    @property
    def context(self) -> int:
        """The number of the active context."""
        return self._stream.contexts.active if self._stream else 0

    @property
    def layout(self) -> Layout | None:
        """The columns that the first step fixed, or None before it."""
        return self._stream.encoder.layout if self._stream else None

    @property
    def nbytes(self) -> int:
        """Roughly the memory that the detector holds."""
        return self._stream.nbytes if self._stream else 1_000

    def events(self) -> list[Event]:
        """Every event so far, oldest first."""
        return list(self._stream.judge.events) if self._stream else []

    def contexts(self) -> list[ContextInfo]:
        """The contexts that are stored now."""
        if (stream := self._stream) is None:
            return []
        stored, latest = stored_contexts(self.events(), self.steps), stream.log.run(stream.log.oldest_kept, self.steps)
        measured, by_id = stream.aftermath.effects(), {info.id: info for info in stored}
        for _, _, context, event in spans(self.events(), self.steps):
            if event and context in by_id:
                by_id[context].effects.extend({"event": event.id} | effect for effect in measured.get(event.id, ()))
        return [
            replace(info, stale=stream.model.stale(info.region, latest)) if info.region else info for info in stored
        ]

    def scores(self, start: int = 0, stop: int | None = None) -> ScoreCurve:
        """The change score of all steps, or of a range. It is finest near an alarm and near the latest step."""
        return self._stream.curve.thinned(start, stop) if self._stream else ScoreCurve([], [])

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
        """Read a file that `save` wrote, in this version or an earlier one."""
        return cls.from_bytes(Path(path).read_bytes())

    def to_bytes(self) -> bytes:
        """What `save` would write."""
        settings: State = {"settings": asdict(self.settings)}
        if self._stream is None:
            return archive.pack(settings, None)
        return archive.pack(settings | lasting.record_of(self._stream), freeze(self._stream))

    def __reduce__(self) -> tuple[Any, ...]:
        """For `copy.deepcopy` and process pools. The log holds a view of its own array, which pickle cannot keep."""
        return self.from_bytes, (self.to_bytes(),)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """As `load`, from the bytes of a file."""
        return cls.from_parts(*archive.unpack(data))

    @classmethod
    def from_parts(cls, record: State, snapshot: Any) -> Self:
        """From an unpacked archive. Without a `snapshot`, contexts are rebuilt from the record."""
        detector = cls(**record["settings"])
        if "layout" in record and snapshot is None:
            detector.rebuild(lasting.layout_of(record), [Event.from_dict(event) for event in record["events"]], record)
        elif "layout" in record:
            detector.model_for(lasting.layout_of(record), detector.settings)  # which marks its classes as kept
            detector._begin(thaw(snapshot))
        return detector

    def rebuild(self, layout: Layout, events: Sequence[Event], record: State, batches: Iterable[Batch] = ()) -> None:
        """Take over a stream from its events, a record if it has one, and the batches after that."""
        rebuilding.rebuild(stream := self.new_stream(layout), events, record, batches)
        self.rebuilt = True
        self._begin(stream)

    def _begin(self, stream: Stream) -> None:
        self._stream = stream
        self.settings = replace(self.settings, kind=stream.encoder.layout.kind)

    def _report(self, events: list[Event]) -> Report:
        if (stream := self._stream) is None:
            return Report(_NO_CHANGE, 0, 0, 0.0, False, [], [])
        verdict, candidates = events[-1].verdict if events else _NO_CHANGE, [*stream.judge.candidates]
        return Report(verdict, self.context, self.steps, stream.score, stream.model.armed, candidates, events)
