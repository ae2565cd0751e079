import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scd import Detector, InvalidInput, LimitExceeded
from scd.steps import Batch
from scd.steps.codec import decode_batch, digest, encode_batch
from scd.steps.vocabulary import Vocabulary
from tests.detector.streams import part, single_steps, stream_of

MOVE = {"states": [0, 1], "actions": [0, 0], "next_states": [1, 0], "rewards": [0, 0]}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"rewards": [0, float("nan")]}, r"rewards\[1\]: must be finite, not nan"),
        ({"rewards": np.array([np.inf, 0])}, r"rewards\[0\]: must be finite, not inf"),
        ({"rewards": [0, "1"]}, r"rewards\[1\]: must be a number, not '1'"),
        ({"rewards": None}, "rewards: this stream takes states, actions, next_states, rewards"),
        ({"states": [0, 0.5]}, r"states\[1\]: 0.5 is no symbol.*kind"),
        ({"states": [0, None]}, r"states\[1\]: must be a number, a string or a list of numbers, not None"),
        ({"states": np.ma.masked_equal([0, -999], -999)}, r"states\[1\]: must be a number, .* not None"),
        ({"states": [0, np.ma.masked_equal([0, -999], -999)]}, r"states\[1\]: a vector must be a flat list"),
        ({"rewards": np.ma.masked_equal([0, -999], -999)}, r"rewards\[1\]: must be a number, not None"),
        ({"states": [0, [[1]]]}, r"states\[1\]: a vector must be a flat list"),
        ({"states": [0, "\ud800"]}, r"states\[1\]: holds a lone surrogate"),
        ({"states": [0, "x" * 1001]}, r"states\[1\]: is over the symbol length limit"),
        ({"states": [0, 2**70]}, r"states\[1\]: is an integer over the limit"),
        ({"states": [[0] * 257] * 2}, r"states\[0\]: has 257 dimensions"),
        ({"states": "ab"}, "states: must be a list with one entry a step"),
        ({"actions": [0]}, "actions: has 1 entries, but states has 2"),
        ({"terminated": [0, 2]}, r"terminated\[1\]: must be true or false, not 2"),
        ({"next_states": None}, "next_states: send actions alone, states alone, or"),
    ],
)
def test_a_bad_batch_is_named_and_nothing_is_taken(change, message):
    detector = Detector()
    detector.update_many(**MOVE)
    before = detector.to_bytes()
    with pytest.raises(InvalidInput, match=message):
        detector.update_many(**MOVE | change)
    assert detector.to_bytes() == before


@pytest.mark.parametrize(("kind", "poison"), [("noisy rewards", np.nan), ("dynamics", np.nan), ("sensors", np.inf)])
def test_a_change_is_still_found_after_refused_numbers(kind, poison):
    _, columns = stream_of(kind)
    name = "states" if kind == "sensors" else "rewards"
    detector, spoiled = Detector(), columns | {name: columns[name].copy()}
    spoiled[name][300] = poison
    detector.update_many(**part(columns, 0, 200))
    with pytest.raises(InvalidInput, match=rf"{name}\[100\]"):
        detector.update_many(**part(spoiled, 200))
    with pytest.raises(InvalidInput, match="finite"):
        detector.update(**{key.removesuffix("s"): column[300] for key, column in spoiled.items()})
    assert detector.update_many(**part(columns, 200)).events == Detector().update_many(**columns).events


def test_a_vector_of_the_wrong_length_is_named():
    detector = Detector()
    detector.update(state=[0.5, 1.0])
    with pytest.raises(InvalidInput, match=r"states\[1\]: has 3 numbers, but this stream's have 2"):
        detector.update_many(states=[[1, 2], [1, 2, 3]])
    assert detector.steps == 1


@pytest.mark.parametrize("step", [{"action": 0, "state": 0}, {"action": 0, "terminated": "no"}, {"action": 0.5}, {}])
def test_a_single_step_is_checked_as_a_batch_is(step):
    detector = Detector()
    detector.update_many([0] * 100)
    with pytest.raises(InvalidInput):
        detector.update(**step)
    assert detector.steps == 100


class Tensor:
    """An array of another library, as a row of a data frame is."""

    def __init__(self, values):
        self.values = np.array(values)

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.mark.parametrize("kind", ["tuples", "dynamics", "sensors"])
def test_a_step_may_be_given_as_arrays_of_another_library(kind):
    columns = part(stream_of(kind)[1], 0, 50)
    plain, foreign = Detector(), Detector()
    for step in single_steps(columns):
        wrapped = {name: value if name == "truncated" else Tensor(value) for name, value in step.items()}
        assert foreign.update(**wrapped) == plain.update(**step)
    assert foreign.layout == plain.layout


def test_a_refused_first_batch_fixes_nothing():
    detector = Detector()
    with pytest.raises(InvalidInput, match="kind"):
        detector.update_many([1, 2.5])
    detector.update(state=0.5)
    assert (detector.settings.kind, detector.steps) == ("continuous", 1)


@pytest.mark.parametrize(
    ("columns", "kind"),
    [
        ({"actions": [1, 2.0]}, "discrete"),
        ({"actions": [1.0, 2]}, "continuous"),
        ({"states": [1, 2]}, "continuous"),
        ({"states": ["a"]}, "discrete"),
        ({"states": [(1, 2)], "actions": [0], "next_states": [(1, 3)], "rewards": [0.5]}, "discrete"),
        ({"states": np.zeros((1, 2), np.float32), "actions": ["left"], "next_states": [(1, 3)]}, "continuous"),
    ],
)
def test_the_first_step_decides_the_kind(columns, kind):
    detector = Detector()
    detector.update_many(**columns)
    assert detector.settings.kind == kind


@pytest.mark.parametrize(
    ("again", "changed"), [([1.0, 2.0], False), (np.array([1, 2], np.uint8), False), (["1", "2"], True)]
)
def test_one_and_one_point_zero_are_one_symbol_and_the_text_is_another(again, changed):
    detector = Detector()
    detector.update_many([1, 2] * 300)
    assert bool(detector.update_many(list(again) * 100)) == changed


@pytest.mark.parametrize(
    "settings", [{"kind": "other"}, {"false_alarm_every": 0}, {"false_alarm_every": "9"}, {"method": 1}]
)
def test_a_bad_setting_is_named(settings):
    with pytest.raises(InvalidInput, match=f"^{next(iter(settings))}: must be"):
        Detector(**settings)


def test_settings_may_be_numpy_scalars():
    saved = Detector(learner=np.False_, false_alarm_every=np.int64(500)).to_bytes()
    assert Detector.from_bytes(saved).settings == Detector(learner=False, false_alarm_every=500).settings


def test_symbols_past_the_limit_are_refused_whole(monkeypatch):
    monkeypatch.setattr("scd.steps.vocabulary.MAX_SYMBOLS", 3)
    vocabulary = Vocabulary(["a"])
    with pytest.raises(LimitExceeded, match=r"next_states\[1\].*limit of 3 distinct symbols"):
        vocabulary.encode({"states": np.array([5, 6]), "next_states": np.array([6, 7])})
    assert vocabulary.symbols == ["a"]


numbers = st.integers(-(2**63), 2**63 - 1) | st.floats(-1e100, 1e100)
entries = numbers | st.text(max_size=3) | st.lists(numbers, min_size=1, max_size=2).map(tuple)


@given(
    st.lists(entries, min_size=1, max_size=5)
    | st.lists(numbers, min_size=1)
    | st.lists(st.tuples(numbers, numbers), min_size=1)
)
def test_a_stored_batch_comes_back_exactly(actions):
    batch = Batch.parse({"actions": actions, "truncated": [True] * len(actions)})
    back = decode_batch(encode_batch(batch))
    assert [tuple(entry) if isinstance(entry, list) else entry for entry in back.actions.tolist()] == actions
    assert (back.flags == batch.flags).all()
    assert back.starts_with_float == batch.starts_with_float


def test_the_digest_ignores_how_a_number_was_written():
    one, same, other = (digest(encode_batch(Batch.parse({"actions": a}))) for a in ([1, 2], [1.0, 2.0], [2, 1]))
    assert one == same != other
