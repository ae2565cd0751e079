"""Models that fit each context to its sample of steps, and fit it again as the sample grows."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, TypeVar

from scd.arrays import Floats, Singles
from scd.evidence.log import FLAGS, STEP
from scd.models.base import NEVER, Difference, Model, Past, Replay, silence
from scd.saving.snapshot import kept
from scd.settings import Settings
from scd.steps import PROBING
from scd.steps.encoding import Encoder

Fit = TypeVar("Fit")

_STUDIES = 16  # at most, while a context's steps double


@kept
class Fitted(NamedTuple):
    fit: Any
    steps: int
    """Of the context, all before the step `until`."""
    until: int


class FittedModel(Model, Generic[Fit]):
    """A fit is never altered, and is made of arrays, JSON values, and classes marked as `kept`."""

    fewest = fewest_with_kin = 16
    """Steps that a fit needs: by themselves, and with the fit of the context before."""
    fits_probing = False
    """Whether a fit is also shown the steps that were marked as probing."""

    def __init__(self, encoder: Encoder, settings: Settings) -> None:
        super().__init__(encoder, settings)
        self._fits: dict[int, list[Fitted]] = {0: []}
        """The last before the latest stay, and the latest two: so a stay or its end can be taken back."""
        self._kin: dict[int, Fit] = {}
        self._stays: dict[int, tuple[int, int]] = {}
        """The first step of each context's latest stay, and the step after its last if it is over."""

    @abstractmethod
    def fit(self, rows: Floats, earlier: Fit | None, kin: Fit | None) -> Fit:
        """Fit a context's rows, which may have gaps in time. It may have an `earlier` fit, or be `kin` to another's."""

    @abstractmethod
    def assess(self, fit: Fit, rows: Floats, start: int, stop: int, first: int) -> Replay:
        """What a fit makes of a run of rows. Those before `first` belong to another context."""

    @abstractmethod
    def experience(self, fit: Fit) -> float | Floats:
        """How many independent steps the fit's scores rest on: all alike, or each of them."""

    def slack(self, fit: Fit) -> float | Floats:
        """How far from 0 the scores' means may lie while the context holds, since the fit is not the truth."""
        return 0.0

    def refit_after(self, fit: Fit, steps: int) -> int:
        """How many steps more a context of so many needs for another fit to be worth its cost."""
        return max(4, steps // 3)

    def fit_of(self, context: int) -> Fit | None:
        return self._fits[context][-1].fit if self._fits[context] else None

    def predict(self, rows: Floats, start: int, stop: int) -> Singles:
        if (fit := self.fit_of(self.active)) is None:
            return silence(self.signals, stop - start).signals
        return self.assess(fit, rows, start, stop, self._first_row(self.active, rows)).signals

    def replay(self, context: int, rows: Floats, start: int, stop: int) -> Replay:
        if (fit := self.fit_of(context)) is None:
            return silence(self.signals, stop - start)
        return self.assess(fit, rows, start, stop, self.past_from(context, rows, start))

    def past_from(self, context: int, rows: Floats, start: int) -> int:
        """The first row that a context may take for the past of a run that it replays."""
        return self._first_row(context, rows) if self.goes_on(context, rows[start]) else start

    def goes_on(self, context: int, row: Floats) -> bool:
        """Whether a step came straight after the context's own."""
        return bool(self._stays.get(context, (0, -1))[1] == row[STEP])

    def since(self, context: int) -> int:
        return self._stays.get(context, (0, -1))[0]

    def _first_row(self, context: int, rows: Floats) -> int:
        return max(0, self.since(context) - int(rows[0, STEP]))

    def create(self, context: int, like: int, inherited: Difference | None) -> None:
        self._fits[context] = []
        if (kin := self.fit_of(like)) is not None:
            self._kin[context] = kin

    def learn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        first = self.since(context) if self.goes_on(context, rows[start]) else int(rows[start, STEP])
        self._stays[context] = first, int(rows[stop - 1, STEP]) + 1

    def unlearn(self, context: int, rows: Floats, start: int, stop: int) -> None:
        step = int(rows[start, STEP])
        self._stays[context] = self.since(context), step
        fits = self._fits[context]
        if fits and fits[0].until > step:
            self._kin[context] = fits[0].fit  # a better start for the next than none
        fits[:] = [fitted for fitted in fits if fitted.until <= step]

    def study(self, context: int, pasts: Mapping[int, Past], until: int) -> int:
        past, fits = pasts[context], self._fits[context]
        waiting = past.sample.count_from(until)
        if (lacking := self._wanted(context) - (past.steps - waiting)) <= 0:
            rows = past.sample.rows()[: len(past.sample) - waiting]
            rows = rows if self.fits_probing else rows[rows[:, FLAGS].astype(int) & PROBING == 0]
            if len(rows) >= self._fewest(context):
                fit = self.fit(rows, self.fit_of(context), self._kin.pop(context, None))
                before_stay = [fitted for fitted in fits[:-1] if fitted.until <= self.since(context)]
                fits[:] = [*before_stay[-1:], *fits[-1:], Fitted(fit, past.steps - waiting, until)]
            lacking = self._wanted(context) - (past.steps - waiting)
        if fits:
            past.record.trust(self.experience(fits[-1].fit), self.slack(fits[-1].fit))
        if context == self.active:
            self.armed = bool(fits)
        return max(lacking, 1 + past.steps // _STUDIES)

    def take_over(self, pasts: Mapping[int, Past]) -> None:
        """Learn contexts that another model has served so far."""
        for context in pasts:
            self.study(context, pasts, NEVER)
            self._fits[context] = [fitted._replace(until=0) for fitted in self._fits[context]]

    def outdate(self, context: int) -> None:
        """Have a context fitted again when it is next studied, as if its fit rested on nothing."""
        self._fits[context] = [fitted._replace(steps=0) for fitted in self._fits[context][-1:]]

    def _fewest(self, context: int) -> int:
        return self.fewest_with_kin if self._fits[context] or context in self._kin else self.fewest

    def _wanted(self, context: int) -> int:
        """The steps at which a context is next fitted."""
        if not self._fits[context]:
            return self._fewest(context)
        fit, steps, _ = self._fits[context][-1]
        return steps + self.refit_after(fit, steps)

    def drop(self, context: int, heir: int | None) -> None:
        del self._fits[context]
        self._kin.pop(context, None)
        stay = self._stays.pop(context, None)
        if heir is not None:
            self.outdate(heir)
            self._stays[heir] = max(stay or (0, 0), self._stays.get(heir, (0, 0)), key=lambda stay: stay[1])

    @property
    def nbytes(self) -> int:
        return sum(map(array_bytes, self._fits.values()))


def array_bytes(value: object) -> int:
    return sum(map(array_bytes, value)) if isinstance(value, tuple | list) else getattr(value, "nbytes", 0)
