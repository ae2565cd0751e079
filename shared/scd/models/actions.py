"""The model of actions that come alone, from a source of symbols or from a learner: the stream shows which.

A learner's actions change while it learns, which the table model would take for a change of the world.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from scd.arrays import Floats, Singles
from scd.evidence.log import STEP
from scd.evidence.record import Record
from scd.models.base import Difference, Evidence, Model, Past, Replay, State
from scd.models.episodes import EpisodesModel
from scd.models.episodes.finding import Finding
from scd.models.episodes.tally import PLACE
from scd.models.tables import SequenceModel
from scd.settings import Settings
from scd.steps.encoding import Encoder
from scd.verdicts import Region


class ActionsModel(Model):
    """Passes every call to the model that the finding calls for. The two have the same notes and number of signals."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        self._settings, self._finding = settings, Finding()
        self.serving: SequenceModel | EpisodesModel = SequenceModel(encoder, settings)
        self._others: Sequence[int] = []
        self._mirror()

    def _mirror(self) -> None:
        """Take on the serving model's traits, after any call that may alter them."""
        serving = self.serving
        self.signals, self.notes, self.keeping = serving.signals, serving.notes, serving.keeping
        self.memory, self.most_contexts, self.inherits = serving.memory, serving.most_contexts, serving.inherits
        self.shortest, self.settle, self.armed = serving.shortest, serving.settle, serving.armed
        self.adds_up, self.relearns = serving.adds_up, serving.relearns

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        # The finding cannot wait with the fits for an excursion to end: that is when it is needed.
        last = pasts[context].sample.last()
        now, place = (until, 0) if last is None else (int(last[STEP]) + 1, int(last[PLACE]))
        if context == self.active and now >= self._finding.due:
            self._finding.look((past.sample for past in pasts.values()), now, place)
            if self._finding.is_learner != isinstance(self.serving, EpisodesModel):
                self._serve_by_finding(pasts)
                self.serving.take_over(pasts)
                for past in pasts.values():
                    past.record.begin_again(self.serving.signals)
                self.serving.activate(context, self._others, pasts[context])
        wanted = self.serving.study(context, pasts, until)
        self._mirror()
        return min(wanted, max(16, self._finding.due - now))

    def _serve_by_finding(self, contexts: Mapping[int, Any]) -> None:
        self.serving = (EpisodesModel if self._finding.is_learner else SequenceModel)(self.encoder, self._settings)
        for context in contexts.keys() - {0}:
            self.serving.create(context, 0, None)
        if 0 not in contexts:
            self.serving.drop(0, None)
        self.serving.active = self.active
        self._mirror()

    def activate(self, context: int, others: Sequence[int], past: Past) -> None:
        self.active, self._others = context, list(others)
        self.serving.activate(context, others, past)

    def counts(self) -> State:
        return {"learner": self._finding.is_learner} | self.serving.counts()

    @contextmanager
    def adopting(self, counts: State, pasts: Mapping[int, Past]) -> Iterator[None]:
        if "learner" in counts:
            self._finding.adopt(counts["learner"])
            self._serve_by_finding(pasts)
            for past in pasts.values():
                past.record.begin_again(self.serving.signals)
        with self.serving.adopting(counts, pasts):
            self._mirror()
            yield
        self._mirror()
        self._finding.due = 0

    def watch(self, rows: Floats, start: int, stop: int, record: Record) -> int:
        return self.serving.watch(rows, start, stop, record)

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        return self.serving.predict(rows, start, stop)

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        return self.serving.replay(context, rows, start, stop)

    def differ(self, context: int, run: Floats, evidence: Evidence) -> Difference:
        return self.serving.differ(context, run, evidence)

    def onset(self, signal: int, rows: Floats, earliest: int, stop: int) -> int | None:
        return self.serving.onset(signal, rows, earliest, stop)

    def observations(self, run: Floats) -> int:
        return self.serving.observations(run)

    def review_age(self, age: int) -> int:
        return self.serving.review_age(age)

    def stale(self, region: Region, latest: Floats) -> Region:
        return self.serving.stale(region, latest)

    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        self.serving.create(context, like, inherited)

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        self.serving.learn(context, rows, start, stop)

    def unlearn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        self.serving.unlearn(context, rows, start, stop)

    def shelve(self, context: int) -> None:
        self.serving.shelve(context)

    def drop(self, context: int, heir: int | None) -> None:
        self.serving.drop(context, heir)

    @property
    def nbytes(self) -> int:
        return self.serving.nbytes
