"""One change whose verdict is still open to revision."""

from dataclasses import dataclass

from scd.judge.naming import CONTRADICTED, Naming
from scd.saving.snapshot import kept
from scd.verdicts import Event

_CALM = 4.0  # a grown region is announced once it has held while the steps since the change grew this much
_LONG_AFTER = 6  # times as long as its alarm took
_RETURN_OPEN = 12  # times as long as its alarm took, for a slight change is slow to show a wrong guess too


@kept
@dataclass
class Chain:
    """An age is a number of steps since `start`."""

    start: int
    alarm: int
    previous: int
    naming: Naming
    previous_since: int
    """The first step of the stay before it."""
    made: int | None = None
    """The number of the context that this change made, if it made one."""
    told: Event | None = None
    caught_at: int | None = None
    """Where a later alarm was taken for a part of this change. If yet another soon follows, it began there."""
    overturns: int = 0
    """How often new became partial, or partial new, once the verdict should have settled."""
    regions_told: int = 0
    region_age: int = 0
    """When its region last changed."""
    is_borne_out: bool = False
    """Whether the change has shown long after its alarm. It then stands, though evidence fades as models adapt."""

    def note(self, review: Naming, now: int, settle: int) -> None:
        is_overturned = review.makes_context and review.verdict is not self.naming.verdict
        self.overturns += is_overturned and now - self.start >= settle
        is_late = now - self.start >= _LONG_AFTER * (self.alarm - self.start)
        self.is_borne_out |= is_late and review.against_previous > 2 * CONTRADICTED

    def settling_age(self, settle: int) -> int:
        return max(settle, _RETURN_OPEN * (self.alarm - self.start))

    def may_include(self, split: int, oldest_kept: int, settle: int) -> bool:
        """Whether a change that is placed at `split` may be a part of this one, however late it was found."""
        return self.start >= oldest_kept and (self.made is not None or split - self.start < self.settling_age(settle))

    def has_region_to_tell(self, age: int, settle: int, *, final: bool) -> bool:
        """A region is corrected once, and after that each time that it doubles."""
        told, region = self.told.region if self.told else [], self.naming.difference.region
        calm = final or age >= max(_CALM * self.region_age, settle / _CALM)
        return calm and self.region_age > 0 and (self.regions_told < 2 or len(region) >= 2 * len(told))
