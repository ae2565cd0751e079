"""Turns alarms into events: places a change, names it, and revises the name as further steps come."""

import math
from collections.abc import Iterable

from scd.judge.chain import Chain
from scd.judge.contexts import Contexts
from scd.judge.merging import BRIEF, Merger
from scd.judge.naming import CLEARED, CONTRADICTED, WITHDRAWN, Bars, Naming, name
from scd.judge.placing import earlier_start, first_start, later_start
from scd.models.base import NEVER
from scd.saving.snapshot import kept
from scd.verdicts import Event, Verdict

_STARK = 2.0  # times log(false_alarm_every): the evidence by which a brief excursion stands as a change
_FAINT = 0.6  # and by which a longer one does
_LEANING = 0.2  # how far past a half a share must be to overturn a young verdict, and for each time that it did
_HASTY = 3  # times as long as an alarm took
_GLIMPSE = 32  # steps: too few to say that a change is only partial
_FALSE_CLIMBS = 3  # a withdrawn change that raises more alarms than this would only blind the record
_UNSEEN = -0.3  # nats. Steps that speak for a part by more than this have shown it to be as it was
_DISAGREEMENT = 3.0  # nats by which two changes must explain steps better than one


@kept
class Judge:
    def __init__(self, contexts: Contexts, false_alarm_every: int) -> None:
        self.contexts, self.log = contexts, contexts.log
        self.events: list[Event] = []
        self.candidates: list[int] = []
        self.next_context = 1
        self.since = 0
        """The first step of the stay under way."""
        self.due = contexts.due
        """When the judge next wants to be called, alarm or not."""
        self._log_patience = math.log(false_alarm_every)
        self._merger = Merger(contexts)
        self._chain: Chain | None = None
        self._suspect: int | None = None
        """Where a change began that is still too young to be named."""
        self._review_at = NEVER

    def attend(self, score: float) -> None:
        """Act on the step that was taken last."""
        contexts, now = self.contexts, self.log.now
        contexts.catch_up()
        if score >= 1 and self._suspect is None:
            self._suspect = first_start(contexts, self.since + 1)
            if self._chain and (caught_at := self._chain.caught_at) and now - caught_at <= BRIEF:
                self._suspect = min(self._suspect, caught_at)
        if (start := self._suspect) is not None:
            if now < (due := start + contexts.model.shortest):
                self.due = due
                return
            self._suspect = None
            self._hear(start)
        if self._chain and now >= self._review_at:
            self._review(self._chain)
        if now >= contexts.due and contexts.study_active() and (twins := self._merger.twins_anew(contexts.active)):
            self._close()
            self._merge(twins | {contexts.active})
        self.due = min(self._review_at, contexts.due)

    def _hear(self, start: int) -> None:
        contexts, now = self.contexts, self.log.now
        if self._chain and not self._chain.may_include(start, self.log.oldest_kept, contexts.model.settle):
            self._close()
        contexts.take_back(contexts.active, start, now)
        naming = self._name(start, now, contexts.active)
        if naming.verdict is Verdict.NO_CHANGE:
            contexts.give(contexts.active, start, now)
            contexts.record.dismiss()
            return
        if chain := self._chain:
            earlier_events = len(self.events)
            if self._revises(chain, start, naming):
                return
            if len(self.events) > earlier_events:
                naming = self._name(start, now, contexts.active)
                if naming.verdict is Verdict.NO_CHANGE:
                    contexts.give(contexts.active, start, now)
                    return
        self._close()
        self._merger.note_stay(contexts.active, self.since, start)
        coming = None if naming.makes_context else naming.context
        merged, since = self._merger.texture(coming)
        if merged:
            contexts.give(contexts.active, start, now)
            self._merge(merged)
            contexts.rehearse(since, now, math.inf)
            return
        if twins := self._merger.twins_on_leaving(contexts.active, coming):
            self._merge(twins | {contexts.active})
            others = [other for other in contexts.stored if other != contexts.active]
            naming = name(contexts, start, now, contexts.active, others, Bars(self._log_patience / 2))
            if naming.verdict is Verdict.NO_CHANGE:
                contexts.give(contexts.active, start, now)
                return
        self._chain = Chain(start, now, contexts.active, naming, self.since)
        self._conclude(self._chain, naming, now)

    def _name(self, start: int, stop: int, previous: int) -> Naming:
        others = [other for other in self.contexts.stored if other != previous]
        # An alarm stands by itself, unless it may rest on one wild step, or on a rival's word alone.
        model, alarm = self.contexts.model, self.contexts.record.loudest()
        needs_proof = (stop - start <= 2 * model.shortest and alarm.is_sudden) or alarm.signal in model.signals.rivals
        return name(self.contexts, start, stop, previous, others, Bars(CLEARED if needs_proof else -math.inf))

    def _rename(self, chain: Chain, stop: int, among: Iterable[int]) -> Naming:
        """A verdict that was given is not given up for one that is barely ahead."""
        contexts, earlier = self.contexts, chain.naming
        others = [other for other in among if other not in (chain.previous, chain.made) and other in contexts.stored]
        if chain.made is None:
            return name(contexts, chain.start, stop, chain.previous, others, Bars())
        leaning = _LEANING * max(stop - chain.start < contexts.model.settle, chain.overturns)
        most_share = 0.5 + (leaning if earlier.verdict is Verdict.PARTIAL_CHANGE else -leaning)
        is_ripe = stop - chain.start >= chain.settling_age(contexts.model.settle) / 2
        bars = Bars(WITHDRAWN if is_ripe and not chain.is_borne_out else -math.inf, CLEARED, most_share)
        naming = name(contexts, chain.start, stop, chain.previous, others, bars)
        if naming.makes_context and naming.against_previous < self._log_patience:  # it may yet be withdrawn
            return naming._replace(verdict=earlier.verdict, context=earlier.context, difference=earlier.difference)
        return naming

    # A second alarm while a verdict is open

    def _revises(self, chain: Chain, split: int, after: Naming) -> bool:
        """Whether the steps from `split` belong to the open change. If not, it has its last word on those before."""
        contexts, now, guess = self.contexts, self.log.now, self.contexts.active
        if chain.made is None:
            contexts.take_back(guess, chain.start, split)
        before = self._rename(chain, split, contexts.stored)
        was_false = before.against_previous <= CLEARED and not chain.is_borne_out
        is_next_return = after.verdict is before.verdict is Verdict.KNOWN_CONTEXT and split - chain.start > BRIEF
        if after.context == chain.previous and after.verdict is Verdict.KNOWN_CONTEXT:
            faint = _FAINT * self._log_patience
            needed = _STARK * self._log_patience if split - chain.alarm <= BRIEF else faint
            if before.against_previous < needed and not chain.is_borne_out:
                whole = self._rename(chain, now, contexts.stored.keys() - {guess})
                refuted = whole.against_previous < max(
                    CONTRADICTED, min(before.against_previous - _DISAGREEMENT, faint)
                )
                self._conclude(chain, after._replace(verdict=Verdict.NO_CHANGE) if refuted else whole, now, bare=True)
                return True
            if contexts.model.inherits and self._is_one_change(chain, split, _UNSEEN):
                whole = self._rename(chain, now, contexts.stored)
                if whole.verdict is Verdict.PARTIAL_CHANGE or (
                    not self._is_hasty(chain, split) and whole.context != guess
                ):
                    self._conclude(chain, whole, now, bare=True)
                    return True
        elif was_false:
            contexts.give(chain.previous, chain.start, split)  # it was placed too early
            contexts.model.study(chain.previous, contexts.stored, split)
            chain.start, chain.alarm = split, now
            bars = Bars(-math.inf if now - split <= 2 * contexts.model.shortest else CLEARED)
            others = [other for other in contexts.stored if other not in (chain.previous, chain.made)]
            self._conclude(chain, name(contexts, split, now, chain.previous, others, bars), now, bare=True)
            return True
        elif (
            after.shares_candidate(before)
            or self._was_a_bad_guess(chain, split, before, after)
            or (not is_next_return and self._is_one_change(chain, split))
        ):
            whole = self._rename(chain, now, contexts.stored)
            if whole.verdict is not Verdict.KNOWN_CONTEXT or whole.context != guess:
                chain.caught_at = split if split - chain.start > BRIEF else None
                self._conclude(chain, whole, now, bare=True)
                return True
        if chain.made is None:
            contexts.give(guess, chain.start, split)
        elif not was_false:
            self._conclude(chain, before, split)
        return False

    def _was_a_bad_guess(self, chain: Chain, split: int, before: Naming, after: Naming) -> bool:
        """Whether a return is refuted by its own steps, or a partial change was caught out almost at once."""
        if chain.made is None:
            return after.makes_context and before.is_no_return and self.contexts.model.adds_up
        return split - chain.start <= _GLIMPSE and self.contexts.model.inherits and chain.naming.context is not None

    def _is_hasty(self, chain: Chain, split: int, named_at: int | None = None) -> bool:
        """Whether the steps before a second alarm's `split` were too few to bear the verdict out."""
        spans = (chain.start, split), (chain.start, named_at or chain.alarm), (split, self.log.now)
        before, *alarms = (self.contexts.model.observations(self.log.run(*span)) for span in spans)
        return before <= _HASTY * max(alarms)

    def _is_one_change(self, chain: Chain, split: int, least: float = -math.inf) -> bool:
        """Whether the active context was caught out on what it only took over from a stored one.

        If so, the steps on either side of `split` agree on how they differ from that one, and their evidence adds up.
        """
        contexts, source, now = self.contexts, chain.naming.context, self.log.now
        if source is None or (chain.made is not None and not contexts.model.inherits):
            return False
        if self._is_hasty(chain, split):
            return True
        if not contexts.model.adds_up:  # then only time bears a return out, counted from when it was named
            return self._is_hasty(chain, split, chain.told.at if chain.told else None)
        caught = contexts.weigh(contexts.active, split, now).of_parts()
        parts = [part for part, nats in caught.items() if nats >= min(CONTRADICTED, max(caught.values()))]
        spans = (chain.start, split), (split, now), (chain.start, now)
        by_span = [contexts.weigh(source, *span).of_parts() for span in spans]
        before, after, whole = (sum(max(0, nats.get(part, 0)) for part in parts) for nats in by_span)
        was_open = all(by_span[0].get(part, 0) > least for part in parts)
        return was_open and whole > 0 and before + after - whole < _DISAGREEMENT

    # Verdicts

    def _review(self, chain: Chain) -> None:
        if chain.made is None:
            self._review_return(chain)
            return
        contexts, now, start = self.contexts, self.log.now, chain.start
        naming = self._rename(chain, now, chain.naming.plausible)
        if naming.makes_context and self._merger.outgrew(chain.made, chain.previous):
            naming = Naming.unchanged(chain.previous)
        elif naming.makes_context and (start := later_start(contexts, chain, naming)) > chain.start:
            contexts.give(chain.previous, chain.start, start)
            chain.start, chain.alarm = start, max(chain.alarm, start + contexts.model.shortest)
            naming = self._rename(chain, now, naming.plausible)
        elif naming.makes_context and (start := earlier_start(contexts, chain)) < chain.start:
            chain.start = start
            naming = self._rename(chain, now, naming.plausible)
        chain.note(naming, now, contexts.model.settle)
        self._conclude(chain, naming, now)

    def _review_return(self, chain: Chain) -> None:
        """A wrong return raises an alarm by itself. But the other candidates drop out unheard."""
        contexts, now = self.contexts, self.log.now
        if now - chain.start >= min(chain.settling_age(contexts.model.settle), contexts.model.memory):
            self._settle_return()
            return
        self.candidates = [
            context
            for context in self.candidates
            if context == contexts.active or contexts.weigh(context, chain.start, now).against <= CONTRADICTED
        ]
        self._plan_review(chain)

    def _conclude(self, chain: Chain, naming: Naming, stop: int, *, bare: bool = False) -> None:
        """Give the chain's steps to the context that `naming` calls for, and say so if that is news.

        Unless they are `bare`, a context that the chain made holds those steps already.
        """
        contexts, earlier, age = self.contexts, chain.naming, stop - chain.start
        news = chain.told is None or naming[:2] != earlier[:2] or chain.told.changed_at != chain.start
        regrown = naming.difference.parts != earlier.difference.parts
        chain.naming, chain.region_age = naming, 0 if news else age if regrown else chain.region_age
        retired = []
        if news or bare or (naming.difference.doubted != earlier.difference.doubted and contexts.model.inherits):
            retired = self._assign(chain, stop)
        final = self._is_final(chain, age) or stop < self.log.now
        if news or retired or chain.has_region_to_tell(age, contexts.model.settle, final=final):
            self._tell(chain, stop, retired)
        self.since = chain.start
        if naming.verdict is Verdict.NO_CHANGE:
            contexts.rehearse(chain.start, 3 * chain.alarm - 2 * chain.start + BRIEF, _FALSE_CLIMBS)
        if final:
            self._close()
            return
        self.candidates = naming.candidates
        self._plan_review(chain)

    def _plan_review(self, chain: Chain) -> None:
        model, age = self.contexts.model, self.log.now - chain.start
        next_age = model.review_age(age)
        if chain.made is None:
            settled = chain.settling_age(model.settle)
            next_age = min(next_age, settled) if len(self.candidates) > 1 else settled
        self._review_at = chain.start + min(max(next_age, age + 1), model.memory)

    def _is_final(self, chain: Chain, age: int) -> bool:
        naming, model = chain.naming, self.contexts.model
        # A region can grow for as long as parts of the world go unvisited.
        settled = naming.verdict is Verdict.NEW_CONTEXT and naming.is_sure and age >= chain.settling_age(model.settle)
        return settled or naming.verdict is Verdict.NO_CHANGE or age >= model.memory

    def _assign(self, chain: Chain, stop: int) -> list[int]:
        """Activate the context that the chain's naming calls for, with its steps. Returns those that this retires."""
        contexts, naming, retired = self.contexts, chain.naming, []
        if naming.makes_context:
            if chain.made is None:
                chain.made, self.next_context = self.next_context, self.next_context + 1
            while len(contexts.stored.keys() | {chain.made}) > contexts.model.most_contexts:
                retired.append(next(old for old in contexts.stored if old not in (chain.previous, naming.context)))
                self._drop(retired[-1])
            contexts.create(context := chain.made, chain.previous, naming.context, naming.difference)
        else:
            assert naming.context is not None
            context, retired, chain.made = naming.context, [] if chain.made is None else [chain.made], None
            for made in retired:
                self._drop(made)
        contexts.give(context, chain.start, stop)
        contexts.activate(context)
        return retired

    def _tell(self, chain: Chain, stop: int, retired: list[int]) -> None:
        verdict, base, difference = chain.naming[:3]
        chain.told = Event(
            len(self.events) + 1,
            verdict,
            self.log.now - 1,
            chain.start,
            self.contexts.active,
            chain.previous,
            base if verdict is Verdict.PARTIAL_CHANGE else None,
            difference.region,
            chain.told.id if chain.told else None,
            retired,
            effects=[] if verdict is Verdict.NO_CHANGE else self.contexts.effects(chain.previous, chain.start, stop),
        )
        chain.regions_told, chain.region_age = chain.regions_told + 1 if difference.region else 0, 0
        self.events.append(chain.told)

    def _close(self) -> None:
        if self._chain and self._chain.previous != self.contexts.active:
            self.contexts.follows[self._chain.previous, self.contexts.active] += 1
            self.contexts.model.shelve(self._chain.previous)
            if self._chain.is_borne_out:
                self._merger.note_distinct(self._chain.previous, self.contexts.active)
        self._chain, self.candidates, self._review_at = None, [], NEVER

    def _drop(self, context: int, heir: int | None = None) -> None:
        self.contexts.drop(context, heir)
        self._merger.forget(context)

    # Merges

    def _settle_return(self) -> None:
        """Candidates that the steps have not told from the active context may be its twins."""
        active, stored = self.contexts.active, self.contexts.stored
        others = [other for other in self.candidates[1:3] if other in stored and other != active]
        self.candidates, self._review_at = [], NEVER
        if twins := {other for other in others if self._merger.are_twins(active, other)}:
            self._close()
            self._merge(twins | {active})

    def _merge(self, merged: set[int]) -> None:
        """The oldest context lives on."""
        (heir, *retired), previous, at = sorted(merged), self.contexts.active, self.log.now - 1
        for context in retired:
            self._drop(context, heir)
        self.contexts.activate(heir)
        self.events.append(Event(len(self.events) + 1, Verdict.NO_CHANGE, at, at, heir, previous, retired=retired))
