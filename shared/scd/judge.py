"""The verdict logic, for every kind of model: place an alarm, judge it, and revise it as evidence arrives."""

import math
from collections import Counter
from typing import Any

from scd.chain import Chain
from scd.explanations import Odds, best, fitting, is_toss_up, known, lead, odds_of, unchanged
from scd.models.base import NEVER, Floats, Model, State
from scd.verdicts import Event, Region, Verdict

_SECOND_CHANGE = 0.7  # the prior cost of one more change, as a share of log(false_alarm_every)
_EXPLORING = 0.1  # of the steps that a verdict takes to settle
_DISAGREEMENT = 5.0  # nats


class Judge:
    def __init__(self, model: Model, false_alarm_every: int, events: list[Event]) -> None:
        """`events` is the stream's list, which the judge extends."""
        self.model, self.events = model, events
        self.log_patience = math.log(false_alarm_every)
        self.contexts = [0]
        """The stored contexts, most recently active first."""
        self.stays: Counter[int] = Counter()
        """How often each context was left."""
        self.candidates: list[int] = []
        self.next_context = 1
        self.now = 0
        self.unseen = 0
        """Steps of the stream that the model never took, because it was rebuilt from a part of the record."""
        self.earliest = 1
        self.due = NEVER
        self.suspect: int | None = None
        """Where a change began whose verdict waits for one more step."""
        self.chain: Chain | None = None

    def take(self, rows: Any, scores: Floats) -> None:
        """Take a batch's rows, and fill in their scores."""
        taken = 0
        while taken < len(scores):
            stop = self.model.watch(rows, taken, min(len(scores), taken + self.due - self.now), scores)
            self.now += stop - taken
            taken = stop
            self.attend(scores[stop - 1])

    def attend(self, score: float) -> None:
        """Act on the step that the model took last."""
        if score >= 1 or self.suspect is not None:
            self._hear_alarm()
        elif self.now >= self.due:
            self._review()

    def _hear_alarm(self) -> None:
        rules = self.model.rules
        if self.chain and self.now - self.chain.start > rules.memory:
            self._close()
        split = self.suspect
        if split is None:
            split = self.model.place(min(self.now - 1, max(self.earliest, self.now - rules.memory)))
        self.suspect = None
        self.model.unlearn(self.contexts[0], split, self.now)
        odds = self._weigh(split, self.now, self.contexts[0])
        stands = self._stands(odds)
        if stands and self.now - split < rules.patience and is_toss_up(odds):
            self.suspect = split
        elif stands and self.chain:
            if self._absorbs(self.chain, split, odds):
                return
            odds = self._weigh(split, self.now, self.contexts[0])
            stands = self._stands(odds)
        if stands and self.suspect is None:
            self.chain = Chain(split, self.now, self.contexts[0], best(odds))
            self.earliest = split + 1
            self.stays[self.contexts[0]] += 1
            self._conclude(self.chain, odds, self.now)
            return
        self.model.learn(self.contexts[0], split, self.now)
        self.model.activate(self.contexts[0], afresh=False)
        self.due = self.now + 1 if self.suspect is not None else self.chain.due if self.chain else NEVER
        if self.now >= self.due:
            self._review()

    def _stands(self, odds: Odds) -> bool:
        return best(odds).verdict is not Verdict.NO_CHANGE

    def _absorbs(self, chain: Chain, split: int, after: Odds) -> bool:
        """Whether the open change explains a second alarm too. If not, its steps before `split` are judged again."""
        rules = self.model.rules
        self._take_back(chain, split)
        whole = self._weigh(chain.start, self.now, chain.previous)
        before = self._weigh(chain.start, split, chain.previous)
        if rules.additive:
            placed_early = split < chain.alarm and best(before) == unchanged(chain.previous)
            if placed_early:
                self.model.learn(chain.previous, chain.start, split)
                chain.start, self.earliest = split, split + 1
            if placed_early or self._is_one_change(chain, split, whole, before, after):
                self._conclude(chain, self._weigh(chain.start, self.now, chain.previous), self.now)
                return True
            before = self._weigh(chain.start, split, chain.previous)
        elif before.get(best(whole), -math.inf) >= max(before.values()) - rules.margin:
            chain.explanation = best(whole)
        self._conclude(chain, before, split)
        return False

    def _is_one_change(self, chain: Chain, split: int, whole: Odds, before: Odds, after: Odds) -> bool:
        # While a world is being explored, each part of it may look like another context. That is no second change.
        exploring = chain.made is not None or split - chain.start < _EXPLORING * self.model.rules.settle
        if exploring and self.model.disagreement(chain.start, split, self.now) < _DISAGREEMENT:
            return True
        if best(after) == known(chain.previous) and best(whole) == chain.explanation:
            return False
        if chain.region:
            # The context just dropped had chosen its region with these very steps in view.
            after = self._weigh(split, self.now, chain.previous)
        return max(whole.values()) + _SECOND_CHANGE * self.log_patience >= max(before.values()) + max(after.values())

    def _review(self) -> None:
        chain = self.chain
        assert chain
        if chain.certain and chain.made is None:
            self._close()
            return
        self._take_back(chain, self.now)
        self._conclude(chain, self._weigh(chain.start, self.now, chain.previous), self.now)

    def _take_back(self, chain: Chain, stop: int) -> None:
        if chain.made is None:
            self.model.unlearn(self.contexts[0], chain.start, stop)
        else:
            self.model.drop(chain.made)
            self.contexts.remove(chain.made)

    def _weigh(self, start: int, stop: int, previous: int) -> Odds:
        contexts = [previous, *(context for context in self.contexts if context != previous)]
        gate = self.model.rules.gate * self.log_patience
        return odds_of(self.model.weigh(start, stop, contexts), contexts, self.stays, gate)

    def _conclude(self, chain: Chain, odds: Odds, stop: int) -> None:
        """Give the steps just weighed to the context that explains them, and say so if that is news."""
        rules = self.model.rules
        if odds[leader := best(odds)] > odds.get(chain.explanation, -math.inf) + rules.margin:
            chain.explanation = leader
        verdict, base, region = self._describe(chain, stop)
        context, retired = self._assign(chain, stop, base)
        self._promote(context)

        age = stop - chain.start
        chain.certain = lead(odds, chain.explanation) >= rules.certain
        if not self.model.same_region(region, chain.region):
            chain.region, chain.region_since = region, age
        final = chain.is_final(age, rules)
        told = self.events[-1] if chain.told else None
        news = told is None or (told.verdict, told.context, told.base) != (verdict, context, base)
        calm = final or stop < self.now or chain.has_calm_region(age)
        if news or retired or (told and calm and self._is_worth_telling(region, told)):
            at, changed_at = self.now - 1 + self.unseen, chain.start + self.unseen
            revises = told.id if told else None
            number = len(self.events) + 1
            self.events.append(
                Event(number, verdict, at, changed_at, context, chain.previous, base, region, revises, retired)
            )
            chain.told = True
        self.model.activate(context, afresh=news)

        if final:
            self._close()
            return
        self.candidates = fitting(odds, odds[chain.explanation] - rules.margin)
        chain.schedule_review(age, rules)
        self.due = chain.due

    def _is_worth_telling(self, region: Region, told: Event) -> bool:
        """A region is corrected once, and after that each time that it doubles."""
        corrected = told.revises is not None and self.events[told.revises - 1].region
        return not self.model.same_region(told.region, region) and (
            not corrected or len(region) >= 2 * len(told.region)
        )

    def _describe(self, chain: Chain, stop: int) -> tuple[Verdict, int | None, Region]:
        verdict, base, _ = chain.explanation
        if verdict is not Verdict.PARTIAL_CHANGE or base is None:
            return verdict, None, []
        region = self.model.region(chain.start, stop, base)
        return (Verdict.NEW_CONTEXT, None, []) if region is None else (verdict, base, region)

    def _assign(self, chain: Chain, stop: int, base: int | None) -> tuple[int, list[int]]:
        """The context that now holds the chain's steps, and those that this retires."""
        retired = []
        if not chain.explanation.makes_context:
            context = chain.explanation.context
            assert context is not None
            self.model.learn(context, chain.start, stop)
            if chain.made is not None:
                retired, chain.made = [chain.made], None
            return context, retired
        if chain.made is None:
            chain.made, self.next_context = self.next_context, self.next_context + 1
        while len(self.contexts) >= self.model.rules.contexts:
            retired.append(next(old for old in reversed(self.contexts) if old not in (chain.previous, base)))
            self.contexts.remove(retired[-1])
            del self.stays[retired[-1]]
            self.model.drop(retired[-1])
        self.model.create(chain.made, chain.start, stop, base)
        return chain.made, retired

    def _promote(self, context: int) -> None:
        self.contexts = [context, *(other for other in self.contexts if other != context)]

    def _close(self) -> None:
        self.chain, self.candidates, self.due = None, [], NEVER

    def state(self) -> State:
        return {name: getattr(self, name) for name in _KEPT} | {
            "stays": list(self.stays.items()),
            "chain": self.chain and self.chain.state(),
        }

    def restore(self, state: State) -> None:
        for name in _KEPT:
            setattr(self, name, state[name])
        self.stays = Counter(dict(state["stays"]))
        self.chain = state["chain"] and Chain.restored(state["chain"])


_KEPT = ("contexts", "candidates", "next_context", "now", "unseen", "earliest", "due", "suspect")
