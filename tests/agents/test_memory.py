"""The learner here lists what happens to it, so each test can say exactly which steps a context was taught."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scd import Event, Verdict
from scd.steps import Batch
from scd_client.agents.memory import ContextMemory
from scd_client.learners.base import Learner

NEW, KNOWN, PARTIAL, WITHDRAWN = Verdict.NEW_CONTEXT, Verdict.KNOWN_CONTEXT, Verdict.PARTIAL_CHANGE, Verdict.NO_CHANGE
MERGED = Verdict.NO_CHANGE
DOOR, WALL = [{"state": 1, "action": 0}], [{"state": 2, "action": 0}]


class Diary(Learner):
    def __init__(self, entries=()):
        self.entries = list(entries)

    def act(self, state):
        return len(self.entries)

    def learn(self, state, action, reward, next_state, terminated, truncated):
        self.entries.append(state)

    def copy(self):
        return type(self)(self.entries)

    def forget(self, region):
        self.entries.append(region)


class Heir(Diary):
    def successor(self, stored):
        return Heir([f"after {self.entries[-1]}, among {len(stored)}"])


class Story:
    """Step i has state i."""

    def __init__(self, learner=None, batched=False, **settings):
        self.memory = ContextMemory(learner or Diary(), **{"margin": 0, "checkpoint_every": 7} | settings)
        self.batched = batched

    def until(self, stop):
        while (start := self.memory.steps) < stop:
            if self.batched:
                states = np.arange(start, min(start + 5, stop))
                steps = Batch.parse(dict.fromkeys(["states", "actions", "next_states", "rewards"], states))
                self.memory.active.replay(steps)
                self.memory.note(steps)
            else:
                self.memory.learn(start, 0, 0.0, start + 1)
        return self

    def hear(self, verdict, context, changed_at, revised=False, **fields):
        number, memory = len(self.memory.events) + 1, self.memory
        revises = number - 1 if revised else None
        memory.apply(Event(number, verdict, memory.steps - 1, changed_at, context, 0, revises=revises, **fields))
        return self

    def taught(self):
        assert self.memory.active is self.memory.learners[self.memory.context]
        return {context: learner.entries for context, learner in self.memory.learners.items()}


def span(start, stop):
    return list(range(start, stop))


@pytest.fixture(params=[False, True], ids=["steps", "batches"])
def two_contexts(request):
    """Context 0 for 40 steps and context 1 for 40, and then 10 steps after another change."""
    return Story(batched=request.param).until(50).hear(NEW, 1, 40).until(90)


def test_a_late_verdict_moves_the_steps_since_the_change(two_contexts):
    two_contexts.hear(KNOWN, 0, 80).until(100)
    assert two_contexts.taught() == {0: span(0, 40) + span(80, 100), 1: span(40, 80)}


def test_a_partial_change_copies_its_base_and_forgets_the_region(two_contexts):
    two_contexts.hear(PARTIAL, 2, 80, base=0, region=DOOR)
    assert two_contexts.taught() == {0: span(0, 40), 1: span(40, 80), 2: [*span(0, 40), DOOR, *span(80, 90)]}


def test_a_wrong_guess_leaves_no_trace(two_contexts):
    two_contexts.hear(KNOWN, 0, 80).until(120).hear(NEW, 2, 78, revised=True)
    assert two_contexts.taught() == {0: span(0, 40), 1: span(40, 78), 2: span(78, 120)}


@pytest.mark.parametrize(
    ("verdict", "fields", "seed"),
    [
        (NEW, {}, []),
        (PARTIAL, {"base": 0, "region": DOOR + WALL}, [*span(0, 40), DOOR + WALL]),
        (PARTIAL, {"base": 1, "region": WALL}, [*span(40, 80), WALL]),
    ],
    ids=["to new", "region grows", "another base"],
)
def test_a_revised_partial_change_is_built_again_and_keeps_its_steps(two_contexts, verdict, fields, seed):
    two_contexts.hear(PARTIAL, 2, 80, base=0, region=DOOR).until(110).hear(verdict, 2, 80, revised=True, **fields)
    assert two_contexts.taught() == {0: span(0, 40), 1: span(40, 80), 2: seed + span(80, 110)}


def test_a_merged_context_hands_over_its_steps(two_contexts):
    two_contexts.hear(NEW, 2, 80).until(110).hear(KNOWN, 0, 80, revised=True, retired=[2])
    assert two_contexts.taught() == {0: span(0, 40) + span(80, 110), 1: span(40, 80)}


def test_a_withdrawn_alarm_is_as_if_it_never_was(two_contexts):
    two_contexts.hear(NEW, 2, 80).until(110).hear(WITHDRAWN, 1, 80, revised=True, retired=[2])
    assert two_contexts.taught() == {0: span(0, 40), 1: span(40, 110)}
    two_contexts.until(120).hear(KNOWN, 0, 85)
    assert two_contexts.taught() == {0: span(0, 40) + span(85, 120), 1: span(40, 85)}


def test_a_retired_context_stays_gone(two_contexts):
    two_contexts.hear(WITHDRAWN, 1, 89, retired=[0])
    assert two_contexts.taught() == {1: span(40, 90)}
    two_contexts.hear(NEW, 2, 80, retired=[1]).hear(NEW, 2, 82, revised=True)
    assert two_contexts.taught() == {2: span(82, 90)}


def test_the_active_context_merges_into_an_older_one_which_loses_no_step(two_contexts):
    two_contexts.hear(NEW, 2, 80).until(110).hear(MERGED, 0, 109, retired=[2]).until(120)
    assert two_contexts.taught() == {0: span(0, 40) + span(80, 120), 1: span(40, 80)}
    two_contexts.memory.prefer(None)
    two_contexts.hear(KNOWN, 1, 115)
    assert two_contexts.taught() == {0: span(0, 40) + span(80, 115), 1: span(40, 80) + span(115, 120)}


def test_a_merge_into_the_context_that_was_left_joins_both_visits(two_contexts):
    assert two_contexts.hear(MERGED, 0, 89, retired=[1]).until(100).taught() == {0: span(0, 100)}


def test_a_merge_takes_away_a_preferred_candidate(two_contexts):
    two_contexts.hear(PARTIAL, 2, 80, base=1, region=DOOR).memory.prefer(0)
    two_contexts.hear(MERGED, 2, 89, retired=[0])
    assert two_contexts.taught() == {1: span(40, 80), 2: [*span(40, 80), DOOR, *span(80, 90)]}


def test_a_merge_into_a_context_that_was_never_met_keeps_the_learner():
    story = Story(context=3, steps=1000).until(1010).hear(MERGED, 1, 1009, retired=[3]).until(1020)
    assert story.taught() == {1: span(1000, 1020)}


def test_a_preferred_candidate_is_only_borrowed(two_contexts):
    two_contexts.hear(NEW, 2, 80).memory.prefer(0)
    assert two_contexts.until(95).taught() == {0: span(0, 40) + span(80, 95), 1: span(40, 80)}
    two_contexts.memory.prefer(None)
    assert two_contexts.taught() == {0: span(0, 40), 1: span(40, 80), 2: span(80, 95)}


def test_an_event_counts_once(two_contexts):
    two_contexts.hear(KNOWN, 0, 80)
    before = two_contexts.taught()
    for event in list(two_contexts.memory.events):
        two_contexts.memory.apply(event)
    assert two_contexts.taught() == before


def test_the_margin_takes_at_most_half_of_a_visit():
    story = Story(margin=10).until(50).hear(NEW, 1, 40).until(55).hear(NEW, 2, 52)
    assert story.taught() == {0: span(0, 30), 1: span(40, 46), 2: span(52, 55)}


@pytest.mark.parametrize(("seeding", "seed"), [(True, ["after 39, among 1"]), (False, [])])
def test_a_successor_is_seeded_from_before_the_change(seeding, seed):
    assert Story(Heir(), seeding=seeding).until(50).hear(NEW, 1, 40).taught()[1] == seed + span(40, 50)


def test_an_agent_that_joins_late_starts_the_contexts_it_lacks():
    story = Story(context=3, steps=1000).until(1010)
    story.memory.apply(Event(8, KNOWN, 1009, 990, 1, 2, revises=7))
    story.until(1030).memory.apply(Event(9, PARTIAL, 1029, 1020, 4, 1, base=0, region=DOOR))
    assert story.taught() == {3: [], 1: span(1000, 1020), 4: span(1020, 1030)}


def test_a_world_may_reuse_its_buffer():
    class Values(Diary):
        def learn(self, state, *_):
            self.entries.append(state[0])

    story, buffer = Story(Values()), [0]
    for step in range(10):
        buffer[0] = step
        story.memory.learn(buffer, 0, 0.0, buffer)
    assert story.hear(NEW, 1, 5).taught() == {0: span(0, 5), 1: span(5, 10)}


def test_without_history_it_only_switches():
    assert Story(history=0).until(50).hear(NEW, 1, 40).until(60).taught() == {0: span(0, 50), 1: span(50, 60)}


def test_a_change_older_than_the_history_loses_no_step():
    taught = Story(history=100).until(1000).hear(NEW, 1, 500).taught()
    assert taught[0] == span(0, len(taught[0])) and len(taught[0]) < 950
    assert taught[1] == span(taught[1][0], 1000) and 850 < taught[1][0] <= 900


def test_visits_shorter_than_a_checkpoint_do_not_pile_up_steps():
    class Idle(Diary):
        def learn(self, *_):
            pass

    story, states = Story(Idle(), history=100, checkpoint_every=50), []
    for visit in range(1, 50):
        for _ in range(20):
            state = type("State", (), {})  # a class is its own copy
            states.append(weakref.ref(state))
            story.memory.learn(state, 0, 0.0, 0)
        story.hear(KNOWN, visit % 2, story.memory.steps - 5)
    gc.collect()
    assert 100 <= sum(state() is not None for state in states) <= 150


@given(st.lists(st.tuples(st.integers(1, 80), st.integers(0, 80), st.lists(st.integers(0, 3), min_size=1))))
def test_each_step_ends_with_the_context_that_the_last_verdict_gives_it(changes):
    story, owners, context = Story(), [], 0
    for length, delay, guesses in changes:
        owners += [context] * length
        story.until(len(owners) + delay)
        for index, context in enumerate(guesses):
            story.hear(KNOWN, context, len(owners), revised=index > 0)
    owners += [context] * (story.memory.steps - len(owners))
    for context, entries in story.taught().items():
        assert entries == [step for step, owner in enumerate(owners) if owner == context]
    assert set(story.taught()) >= set(owners)
