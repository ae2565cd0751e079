"""A stream that has begun: its model under the judge, with its score curve and its samples."""

from collections.abc import Iterable
from dataclasses import asdict

import numpy as np

from scd.curve import Curve
from scd.history import spans, stored_contexts
from scd.judge import Judge
from scd.layout import Layout
from scd.models.base import State
from scd.models.choice import model_for
from scd.samples import Run, Samples
from scd.settings import Settings
from scd.steps import Batch
from scd.verdicts import Event


class Stream:
    def __init__(self, layout: Layout, settings: Settings, events: Iterable[Event] = ()) -> None:
        self.layout, self.events = layout, list(events)
        self.model = model_for(layout, settings)
        self.judge = Judge(self.model, settings.false_alarm_every, self.events)
        self.curve, self.samples = Curve(), Samples(layout)
        self.score = 0.0

    @property
    def steps(self) -> int:
        return self.judge.now + self.judge.unseen

    def take(self, batch: Batch) -> list[Event]:
        batch = self.layout.conform(batch)
        rows = self.model.encode(batch)
        first_step, earlier_events = self.steps, len(self.events)
        scores = np.empty(len(batch))
        self.judge.take(rows, scores)
        self.score = float(scores[-1])
        self.curve.extend(scores)
        events, sampled = self.events[earlier_events:], 0
        for event in events:
            self.samples.extend(batch, sampled, sampled := event.at + 1 - first_step)
            self.samples.switch(event.at + 1, event.context, event.retired)
        self.samples.extend(batch, sampled, len(batch))
        return events

    def attend(self) -> list[Event]:
        """Let the judge act on a step that the model took by its short cut."""
        earlier_events = len(self.events)
        self.judge.attend(self.score)
        for event in (events := self.events[earlier_events:]):
            self.samples.switch(event.at + 1, event.context, event.retired)
        return events

    def rebuild(self, runs: Iterable[tuple[int, Batch]], steps: int) -> None:
        """Teach each context the steps that the events give it. `runs` are in order, and may leave gaps."""
        judge, model = self.judge, self.model
        stored = sorted(stored_contexts(self.events, max(steps, self._told_steps())), key=lambda info: -info.last_seen)
        judge.contexts = [info.id for info in stored]
        for context in judge.contexts:
            if context:
                model.create(context, 0, 0, None)
        if 0 not in judge.contexts:
            model.activate(judge.contexts[0], afresh=True)
            model.drop(0)
        pending = spans(self.events, 2**62)
        span, active = next(pending), None
        for start, batch in runs:
            steps = max(steps, stop := start + len(batch))
            batch, position = self.layout.conform(batch), start
            while position < stop:
                while span.stop <= position:
                    span = next(pending)
                end = min(stop, span.stop)
                if span.context in judge.contexts:
                    if span.context != active:
                        model.activate(active := span.context, afresh=True)
                    self._teach(span.context, position, batch[position - start : end - start])
                position = end
        model.activate(judge.contexts[0], afresh=True)
        judge.next_context = 1 + max((event.context for event in self.events), default=0)
        judge.unseen, judge.earliest = steps - judge.now, judge.now
        self.curve.skip_to(steps)
        self.samples.switch(steps, judge.contexts[0])

    def _told_steps(self) -> int:
        return self.events[-1].at + 1 if self.events else 0

    def _teach(self, context: int, step: int, batch: Batch) -> None:
        rows, scores, taken = self.model.encode(batch), np.empty(len(batch)), 0
        while taken < len(batch):
            taken = self.model.watch(rows, taken, len(batch), scores)
            if scores[taken - 1] >= 1:
                self.model.activate(context, afresh=True)
        self.judge.now += len(batch)
        if step >= self.curve.steps + len(self.curve.waiting):
            self.curve.skip_to(step)
            self.curve.extend(scores)
        self.samples.switch(step, context)
        self.samples.extend(batch, 0, len(batch))

    def record(self) -> State:
        runs = self.samples.runs()
        return {
            "layout": asdict(self.layout),
            "steps": self.steps,
            "events": [event.to_dict() for event in self.events],
            "curve": self.curve.state(),
            "runs": [[run.start, run.context, run.length, len(run.data)] for run in runs],
            "samples": np.frombuffer(b"".join(run.data for run in runs), np.uint8),
        }

    def memory(self) -> State:
        return {"judge": self.judge.state(), "model": self.model.state(), "score": self.score}

    def restore(self, record: State, memory: State) -> None:
        self.judge.restore(memory["judge"])
        self.model.restore(memory["model"])
        self.score = memory["score"]
        self.samples = Samples(self.layout, recorded_runs(record))
        self.samples.switch(self.steps, self.judge.contexts[0])


def recorded_layout(record: State) -> Layout:
    return Layout(**record["layout"] | {"columns": tuple(record["layout"]["columns"])})


def recorded_runs(record: State) -> list[Run]:
    runs, position = [], 0
    for start, context, length, size in record["runs"]:
        runs.append(Run(start, context, length, record["samples"][position : position + size].tobytes()))
        position += size
    return runs
