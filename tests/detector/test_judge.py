"""The judge, on the toy model. Each scene is played with 20 seeds, and most must end as a reader would expect."""

import numpy as np

from scd import Event, Verdict
from scd.judge.merging import Merger
from scd.steps import Batch
from tests.detector.toy import ToyDetector

SEEDS, MOST = range(20), 15


def readings(seed, *stays):
    """A stay is its number of steps and its channels' means."""
    means = np.concatenate([np.tile(means, (steps, 1)) for steps, means in stays])
    return means + np.random.default_rng(seed).normal(size=means.shape)


def scenes(*stays):
    for seed in SEEDS:
        detector = ToyDetector()
        detector.update_many(states=readings(seed, *stays))
        yield detector


def is_one_chain(events):
    return [event.revises for event in events] == [None, *(event.id for event in events[:-1])]


def stored(detector):
    return [info.id for info in detector.contexts()]


def test_a_partial_change_that_shows_in_further_parts_is_revised_to_new():
    def holds(events):
        verdicts = [event.verdict for event in events]
        return is_one_chain(events) and (verdicts[0], verdicts[-1]) == ("partial_change", "new_context")

    detectors = list(scenes((1500, [0, 0, 0, 0]), (1000, [4, 0.6, 0.6, 0.6])))
    assert sum(holds(detector.events()) and stored(detector) == [0, 1] for detector in detectors) >= MOST


def test_a_return_that_proves_to_be_another_world_is_revised():
    """At first the third stay shows only in the channel that the first one shares with it."""

    def holds(detector):
        events = [event for event in detector.events() if event.at >= 3000]
        told = [(event.verdict, event.context) for event in (events[0], events[-1])]
        return told == [("known_context", 0), ("partial_change", 2)] and is_one_chain(events)

    assert sum(map(holds, scenes((1500, [0, 0]), (1500, [5, 0]), (1000, [0, 0.8])))) >= MOST


def test_an_alarm_on_a_faint_excursion_is_withdrawn():
    def holds(detector):
        first, *_, last = events = detector.events()
        withdrawn = (last.verdict, last.context, last.retired) == ("no_change", 0, [first.context])
        return withdrawn and is_one_chain(events) and not last.is_merge and stored(detector) == [0]

    alarmed = [detector for detector in scenes((2000, [0]), (9, [2.3]), (1500, [0])) if len(detector.events()) > 1]
    assert len(alarmed) >= len(SEEDS) / 4
    assert sum(map(holds, alarmed)) >= 0.7 * len(alarmed)


def test_a_brief_but_stark_excursion_stands():
    def holds(detector):
        return [(event.verdict, event.revises) for event in detector.events()] == [
            ("new_context", None),
            ("known_context", None),
        ]

    assert sum(map(holds, scenes((2000, [0]), (40, [50]), (500, [0])))) >= MOST


def test_one_wild_step_gives_no_event():
    assert sum(not detector.events() for detector in scenes((1000, [0]), (1, [1e6]), (500, [0]))) >= MOST


def test_a_false_alarm_just_before_a_change_does_not_keep_its_start():
    """Where the excursion still speaks against the first context, it stands as a change of its own."""
    change = 2000 + 9 + 120
    runs = [detector.events() for detector in scenes((2000, [0]), (9, [2.3]), (120, [0]), (800, [-3]))]
    misled = [events for events in runs if events[0].at < change]
    assert len(misled) >= len(SEEDS) / 4
    assert sum(abs(events[-1].changed_at - change) <= 5 for events in misled) >= 0.7 * len(misled)
    assert sum(is_one_chain(events) and events[-1].previous == 0 for events in misled) >= len(misled) / 3


def test_what_comes_and_goes_again_and_again_is_merged_as_texture():
    def holds(detector):
        merges = [event for event in detector.events() if event.is_merge]
        is_calm = detector.events()[-1].at < 1000 + 10 * 100
        return bool(merges) and merges[0].context == 0 and is_calm and stored(detector) == [0]

    assert sum(map(holds, scenes((1000, [0]), *[(40, [20]), (60, [0])] * 30))) >= MOST


def test_long_stays_that_take_turns_are_not_merged():
    def holds(detector):
        return not any(event.is_merge for event in detector.events()) and stored(detector) == [0, 1]

    assert sum(map(holds, scenes(*[(400, [0]), (400, [4])] * 5))) >= MOST


def with_twins(seed):
    """Contexts 0 and 1 are one world, which an earlier version cut in two. Context 2 is active."""
    detector = ToyDetector()
    detector.update_many(states=readings(seed, (1, [0])))
    events = [Event(1, Verdict.NEW_CONTEXT, 1010, 1000, 1, 0), Event(2, Verdict.NEW_CONTEXT, 2010, 2000, 2, 1)]
    batch = Batch.parse({"states": readings(seed, (2000, [0]), (1000, [5]))})
    detector.rebuild(detector.layout, events, {}, [batch])
    return detector


def test_twins_are_merged_when_their_world_returns():
    merged = 0
    for seed in SEEDS:
        detector = with_twins(seed)
        events = detector.update_many(states=readings(seed + len(SEEDS), (1500, [0]))).events
        merges = [(event.context, event.retired) for event in events if event.is_merge]
        merged += merges == [(0, [1])] and stored(detector) == [0, 2] and detector.context == 0
    assert merged >= MOST


def test_a_context_whose_whole_sample_was_taken_back_is_no_twin():
    stream = with_twins(0)._stream
    for context in (0, 1):
        stream.contexts.stored[context].sample.cut(0)
    assert not Merger(stream.contexts).are_twins(0, 1)
