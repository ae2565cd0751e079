"""One change whose verdict is still open to revision, and when it is next looked at."""

from dataclasses import asdict, dataclass, field, replace
from typing import Self

from scd.explanations import Explanation
from scd.models.base import NEVER, Rules, State
from scd.verdicts import Region, Verdict

_REGION_CALM = 4.0  # a grown region is announced once it has held while the steps since the change grew this much


@dataclass
class Chain:
    """Steps are counted as the model counts them. An age is a number of steps since `start`."""

    start: int
    alarm: int
    previous: int
    explanation: Explanation
    made: int | None = None
    """The number of the context that this change made, if it made one."""
    due: int = NEVER
    told: bool = False
    certain: bool = False
    region: Region = field(default_factory=list)
    region_since: int = 0

    def is_final(self, age: int, rules: Rules) -> bool:
        # A region can grow for as long as parts of the world go unvisited.
        settled = self.certain and age >= rules.settle and not self.region
        return settled or self.explanation.verdict is Verdict.NO_CHANGE or age >= rules.memory

    def has_calm_region(self, age: int) -> bool:
        return age >= _REGION_CALM * self.region_since

    def schedule_review(self, age: int, rules: Rules) -> None:
        returned = self.made is None
        growth = rules.review_growth * (rules.return_growth if returned else 1)
        next_age = max(age + rules.first_review, int(age * growth), rules.settle * (returned and self.certain))
        self.due = self.start + min(next_age, rules.memory)

    def state(self) -> State:
        return asdict(self) | {"explanation": list(self.explanation)}

    @classmethod
    def restored(cls, state: State) -> Self:
        verdict, *rest = state["explanation"]
        return replace(cls(**state), explanation=Explanation(Verdict(verdict), *rest))
