"""The Gymnasium wrappers."""

import multiprocessing
import pickle
import subprocess
import sys
import time
import uuid
from copy import deepcopy

import gymnasium as gym
import httpx
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from scd import Detector, InvalidInput
from scd_client import Client, Unavailable
from scd_client.gym import DetectChanges, VectorDetectChanges, feed
from tests.client.worlds import Replayed, Ring, Witness


@pytest.fixture
def client(server_url):
    with Client(server_url, retry_for=0) as client:
        yield client


@pytest.fixture
def remote(client):
    return client.stream(uuid.uuid4().hex)


def play(env, steps=1500):
    """What each step returned."""
    env.reset(seed=0)
    results = []
    for action in np.random.default_rng(0).integers(2, size=steps):
        results.append(env.step(action))
        if any(results[-1][2:4]):
            env.reset()
    return results


def heard(results):
    return [(step, event) for step, result in enumerate(results) for event in result[4]["scd"].events]


def test_adds_the_report_and_changes_nothing_else():
    plain, env = play(Ring()), DetectChanges(Ring())
    results = play(env)
    assert [result[:4] for result in results] == [result[:4] for result in plain]
    assert {tuple(result[4]) for result in results} == {("mine", "scd")}
    assert env.unwrapped.info == {"mine": 1}
    assert heard(results) == [(event.at, event) for event in env.detector.events()]
    assert env.detector.events()[-1].verdict == "known_context"


def test_check_every_gives_the_same_run_embedded_and_remote(remote):
    local, served = (play(DetectChanges(Ring(), detector, check_every=64), 700) for detector in (Detector(), remote))
    assert [(*step[:4], step[4]["scd"].to_dict()) for step in local] == [
        (*step[:4], step[4]["scd"].to_dict()) for step in served
    ]
    assert heard(local)
    assert all(result[4]["scd"].steps == step + 1 for step, result in enumerate(local) if result[2])
    assert all(result[4]["scd"].verdict == "no_change" for result in local if not result[4]["scd"])


def test_background_sending_hands_over_each_event_once(remote, monkeypatch):
    monkeypatch.setattr(feed, "QUEUE_LIMIT", 200)
    env = DetectChanges(Ring(), remote)
    results = play(env, 1030)
    env.close()
    assert remote.steps == 1030
    assert max(step - result[4]["scd"].steps for step, result in enumerate(results)) <= 2 * 200
    expected = [event for _, event in heard(play(DetectChanges(Ring()), 1030))]
    assert [event for _, event in heard(results)] + env.flush().events == expected != []
    assert not env.flush()


def test_steps_are_sent_while_the_environment_rests(remote):
    play(DetectChanges(Ring(), remote), 20)
    deadline = time.monotonic() + 30
    while remote.report().steps < 20 and time.monotonic() < deadline:
        time.sleep(0.01)
    assert remote.report().steps == 20


def test_steps_are_sent_if_the_program_never_closes_the_environment(server_url, remote):
    program = f"""if True:
        import gymnasium, scd_client, scd_client.gym
        detector = scd_client.Client({server_url!r}).stream({remote.name!r})
        env = scd_client.gym.DetectChanges(gymnasium.make("CliffWalking-v1"), detector)
        env.reset()
        for _ in range(300):
            env.step(0)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
    assert remote.report().steps == 300


@pytest.mark.parametrize("check_every", [None, 1000])
def test_closing_the_client_first_loses_no_step(server_url, remote, check_every):
    with Client(server_url) as client:
        env = DetectChanges(Ring(), client.stream(remote.name), check_every=check_every)
        play(env, 301)
    assert remote.report().steps == 301
    env.close()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("check_every", [None, 1000])
def test_a_forked_wrapper_sends_its_own_steps_and_not_its_parents(client, remote, monkeypatch, check_every):
    monkeypatch.setattr(feed, "SEND_EVERY", 60)
    env = DetectChanges(Ring(), remote, check_every=check_every)
    play(env, 10)

    def work():
        play(env, 5)
        client.close()

    child = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    child.start()
    child.join(30)
    env.close()

    assert (child.exitcode, remote.report().steps) == (0, 15)


@pytest.mark.parametrize("check_every", [None, 1000])
def test_a_pickled_wrapper_leaves_the_queued_steps_to_the_original(remote, check_every):
    env = DetectChanges(Ring(), remote, check_every=check_every)
    play(env, 10)

    with pickle.loads(pickle.dumps(env)) as copy:
        play(copy, 5)
    env.close()

    assert remote.report().steps == 15


def test_a_failure_that_no_call_raised_is_told_at_exit(server_url, remote):
    program = f"""if True:
        import gymnasium, scd_client, scd_client.gym
        client = scd_client.Client({server_url!r})
        detector = client.stream({remote.name!r})
        detector.update(state=0, action=0, next_state=0, reward=0)
        env = scd_client.gym.DetectChanges(gymnasium.make("CliffWalking-v1"), detector)
        client.delete(detector.name)
        env.reset()
        env.step(0)
    """
    told = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "the last steps were not sent" in told and "deleted" in told


def test_an_automatic_reset_is_no_transition():
    env = DetectChanges(gym.wrappers.OrderEnforcing(gym.wrappers.Autoreset(Ring())), Witness())
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(2, size=200):
        env.step(action)
    assert env.detector.moves() == env.unwrapped.log
    assert len(env.unwrapped.log) < 200


def test_an_address_is_no_detector():
    with pytest.raises(InvalidInput, match=r"detector: must be a Detector or Client\(url\)"):
        DetectChanges(Ring(), "http://127.0.0.1:8000")


def test_a_copy_of_a_wrapped_environment_goes_on_alike():
    env = DetectChanges(Ring())
    play(env, 300)
    copied, original = ([step[4]["scd"].to_dict() for step in play(one, 600)] for one in (deepcopy(env), env))
    assert copied == original


def test_a_background_failure_is_raised_and_loses_no_step(client, remote, monkeypatch):
    def refuse(request):
        raise httpx.ConnectError("refused")

    env = DetectChanges(Ring(), remote)
    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(client._http.get(), "send", refuse)
        play(env, feed.QUEUE_LIMIT + 1)
    env.close()
    assert remote.report().steps == env.unwrapped.steps


def test_a_refused_transition_is_raised_and_the_others_are_kept(remote):
    observations = [0, 1, 2, 3, 0, 1]
    env = Replayed(spaces.Discrete(4), spaces.Discrete(2), observations)
    rewards = iter([0, 0, np.nan, 0, 0])
    env = DetectChanges(gym.wrappers.TransformReward(env, lambda _: next(rewards)), remote, check_every=100)
    play(env, 5)
    with pytest.raises(InvalidInput, match=r"rewards\[2\]: must be finite"):
        env.close()
    assert remote.steps == 4


@pytest.mark.parametrize(
    ("space", "observation", "expected", "kind"),
    [
        (spaces.Discrete(3, start=-1), np.int64(-1), -1, "discrete"),
        (spaces.MultiDiscrete([3, 4]), np.array([2, 3]), [2, 3], "discrete"),
        (spaces.MultiBinary(2), np.array([1, 0], np.int8), [1, 0], "discrete"),
        (spaces.Tuple([spaces.Discrete(32), spaces.Discrete(2)]), (14, True), [14, 1], "discrete"),
        (spaces.Box(0, 1, (2, 2)), np.eye(2, dtype=np.float32), [1.0, 0.0, 0.0, 1.0], "continuous"),
        (
            spaces.Dict(a=spaces.Discrete(3), b=spaces.Tuple([spaces.Box(0, 1, (1,))])),
            {"b": (np.array([0.5], np.float32),), "a": 2},
            [2.0, 0.5],
            "continuous",
        ),
        (
            spaces.Dict(obs=spaces.MultiBinary(2), time=spaces.Box(0, 99, dtype=int)),
            {"obs": np.array([1, 0], np.int8), "time": np.array([7])},
            [1, 0],
            "discrete",
        ),
        (spaces.Dict(time=spaces.Discrete(24), x=spaces.Discrete(3)), {"time": 7, "x": 2}, [7, 2], "discrete"),
        (
            spaces.Dict(room=spaces.Discrete(3), step_size=spaces.Box(0, 1, ())),
            {"room": 2, "step_size": 0.5},
            [2.0, 0.5],
            "continuous",
        ),
        (spaces.Dict(x=spaces.Discrete(3)), {"x": 2}, [2], "discrete"),
        (spaces.Discrete(1), 0, 0, "discrete"),
        (spaces.Box(0, 0, (1,)), np.zeros(1, np.float32), 0, "discrete"),
        (spaces.Box(0, 1, (0,)), np.zeros(0, np.float32), 0, "discrete"),
        (spaces.Dict(), {}, 0, "discrete"),
    ],
)
def test_spaces(space, observation, expected, kind):
    def make():
        return Replayed(space, spaces.Discrete(2), [observation] * 2)

    single, vector = DetectChanges(make(), Witness()), VectorDetectChanges(SyncVectorEnv([make]), Witness())
    for env, action in ((single, 1), (vector, np.array([1]))):
        env.reset()
        env.step(action)
        assert env.detector.moves() == [(expected, 1, expected)]
        assert env.detector.settings.kind == kind


def test_an_observation_that_is_altered_in_place_is_copied():
    def counting(position):
        while True:
            position += 1
            yield position

    for state in (None, lambda observation: observation):
        env = Replayed(spaces.MultiDiscrete([9]), spaces.Discrete(2), counting(np.zeros(1, int)))
        env = DetectChanges(env, Witness(), check_every=2, state=state)
        play(env, 2)
        assert [(step["state"], step["next_state"]) for step in env.detector.seen] == [([1], [2]), ([2], [3])]


@pytest.mark.parametrize(
    "space", [spaces.Box(0, 255, (84, 84, 3), np.uint8), spaces.Dict(mission=spaces.Text(9), x=spaces.Box(0, 1))]
)
def test_an_unwatchable_space_says_what_to_pass(space):
    def make():
        return Replayed(space, spaces.Discrete(2), [space.sample(), space.sample()])

    with pytest.raises(InvalidInput, match="pass state=, a function"):
        DetectChanges(make())
    env = VectorDetectChanges(SyncVectorEnv([make]), Witness(), state=lambda _: "room", rewards=False)
    env.reset()
    env.step(np.array([0]))
    assert env.detector.moves() == [("room", 0, "room")]
    assert "rewards" not in env.detector.layout.columns


@pytest.mark.parametrize("mode", AutoresetMode)
def test_vectors_send_exactly_the_true_transitions(mode):
    vector = SyncVectorEnv([lambda: gym.wrappers.TimeLimit(Ring(300), 25)] * 3, autoreset_mode=mode)
    env, events = VectorDetectChanges(vector, Witness(), check_every=7), []
    env.reset(seed=0)
    for step, actions in enumerate(np.random.default_rng(0).integers(2, size=(290, 3))):
        _, _, terminated, truncated, info = env.step(actions)
        events += info["scd"].events
        ended = terminated | truncated
        if ended.any() and (mode is AutoresetMode.DISABLED or step % 3 == 0):
            env.reset(options={"reset_mask": ended})
    env.close()
    assert sorted(env.detector.moves()) == sorted(move for one in vector.envs for move in one.unwrapped.log)
    assert {step["next_state"] for step in env.detector.seen if step["terminated"]} == {6}
    assert any(step["truncated"] for step in env.detector.seen)
    assert events == env.detector.events() == []


def test_a_vector_reports_a_change(remote):
    env, events = VectorDetectChanges(SyncVectorEnv([lambda: Ring(200)] * 2), remote), []
    env.reset(seed=0)
    for actions in np.random.default_rng(0).integers(2, size=(350, 2)):
        events += env.step(actions)[4]["scd"].events
    assert events + env.flush().events == remote.events() != []
