"""Events depend on the steps and settings alone, for every kind of stream."""

import weakref
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from scd import Detector
from tests.detector.streams import (
    CONTINUOUS,
    DISCRETE,
    KINDS,
    length_of,
    part,
    single_steps,
    stream_of,
    without_regions,
)

few = settings(max_examples=4)
shares = st.lists(st.floats(0, 1), min_size=1, max_size=6)


@cache
def in_one_batch(kind):
    options, columns = stream_of(kind)
    detector = Detector(**options)
    report = detector.update_many(**columns)
    assert len(report.events) >= 2, "every stream here changes and returns"
    return detector, report


def assert_same(detector, kind):
    whole, _ = in_one_batch(kind)
    assert detector.events() == whole.events()
    assert detector.report() == whole.report()
    assert detector.contexts() == whole.contexts()
    assert detector.scores() == whole.scores()


@pytest.mark.parametrize("kind", KINDS)
@few
@given(cuts=shares)
def test_where_batches_are_cut_changes_nothing(kind, cuts):
    options, columns = stream_of(kind)
    detector = Detector(**options)
    for start, stop in pairwise(sorted(int(cut * length_of(columns)) for cut in [0, *cuts, 1])):
        report = detector.update_many(**part(columns, start, stop))
        assert all(start <= event.at < stop for event in report.events)
    assert_same(detector, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_single_steps_and_batches_of_seven_give_what_one_batch_gives(kind):
    options, columns = stream_of(kind)
    singly, in_sevens = Detector(**options), Detector(**options)
    for index, step in enumerate(single_steps(columns)):
        report = singly.update(**step)
        assert report.steps == index + 1
        assert all(event.at == index for event in report.events)
    for start in range(0, length_of(columns), 7):
        in_sevens.update_many(**part(columns, start, start + 7))
    assert_same(singly, kind)
    assert_same(in_sevens, kind)


@pytest.mark.parametrize("kind", KINDS)
@few
@given(cut=st.floats(0, 1), after_alarm=st.integers(-1, 12))
def test_saving_and_loading_changes_nothing_even_amid_a_decision(kind, cut, after_alarm):
    options, columns = stream_of(kind)
    amid = in_one_batch(kind)[1].events[0].at + after_alarm
    detector = Detector(**options)
    for start, stop in pairwise(sorted([0, amid, int(cut * length_of(columns)), length_of(columns)])):
        detector.update_many(**part(columns, start, stop))
        detector = Detector.from_bytes(detector.to_bytes())
    assert not detector.rebuilt
    assert_same(detector, kind)


def after_a_long_stay(size, between=lambda detector: detector):
    """The context outgrows its sample, and then changes slightly."""
    rng, steps = np.random.default_rng(0), np.arange(20_000)
    states, actions = rng.normal(size=(len(steps), 2)), rng.uniform(-1, 1, (len(steps), 1))
    following = 0.9 * states + np.where(steps < 19_000, 1, 0.93)[:, None] * actions + rng.normal(0, 0.05, states.shape)
    columns, detector = {"states": states, "actions": actions, "next_states": following}, Detector()
    for start in steps[::size]:
        detector.update_many(**part(columns, start, start + size))
        detector = between(detector)
    assert detector.events()
    return detector.events(), detector.report(), detector.scores()


@pytest.mark.parametrize("size", [300, 1000])
def test_batching_changes_nothing_in_a_context_that_has_outgrown_its_sample(size):
    assert after_a_long_stay(size) == after_a_long_stay(20_000)


def test_saving_changes_nothing_in_a_context_that_has_outgrown_its_sample():
    assert after_a_long_stay(1000, lambda detector: Detector.from_bytes(detector.to_bytes())) == after_a_long_stay(1000)


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_is_freed_with_its_detector_and_not_at_some_later_collection(kind):
    options, columns = stream_of(kind)
    detector = Detector(**options)
    detector.update_many(**columns)
    model = weakref.ref(detector._stream.model)
    del detector
    assert model() is None


@pytest.mark.parametrize("kind", DISCRETE)
@few
@given(names=st.lists(st.integers(-(2**62), 2**62) | st.text(max_size=4), min_size=12, max_size=12, unique=True))
def test_renaming_the_symbols_changes_no_event(kind, names):
    options, columns = stream_of(kind)
    renamed, new_names = dict(columns), {}
    for name in {"states", "actions", "next_states"} & set(columns):
        renamed[name] = [new_names.setdefault(symbol, names[len(new_names) % 12]) for symbol in columns[name]]
    events = Detector(**options, kind="discrete").update_many(**renamed).events
    assert without_regions(events) == without_regions(in_one_batch(kind)[1].events)


@pytest.mark.parametrize("kind", [*CONTINUOUS, "noisy rewards"])
@few
@given(scale=st.sampled_from([1e-3, 1.0, 1e3]), shift=st.sampled_from([0.0, -40.0, 1e6]))
def test_scaling_and_shifting_changes_no_verdict(kind, scale, shift):
    assume(abs(shift) < 1e8 * scale)  # or the differences would be taken for rounding
    options, columns = stream_of(kind)
    numeric = {"rewards"} if kind in DISCRETE else {"rewards", "states", "next_states"}
    moved = columns | {name: np.asarray(columns[name]) * scale + shift for name in numeric & set(columns)}
    events, usual = Detector(**options).update_many(**moved).events, in_one_batch(kind)[1].events
    assert without_regions(events) == without_regions(usual)
