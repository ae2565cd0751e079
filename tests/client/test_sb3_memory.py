"""The closed loop, under Stable-Baselines3 itself."""

import tracemalloc
import uuid
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces

from scd import Detector, Event, InvalidInput, ScdError, Verdict
from scd_client import Client

sb3 = pytest.importorskip("stable_baselines3", reason="needs the sb3 extra")

from stable_baselines3.common.callbacks import BaseCallback, ConvertCallback  # noqa: E402
from stable_baselines3.common.noise import NormalActionNoise  # noqa: E402
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize  # noqa: E402

from scd_client.sb3 import ContextMemoryCallback, closed_loop  # noqa: E402

NEW, KNOWN, PARTIAL, NONE = Verdict.NEW_CONTEXT, Verdict.KNOWN_CONTEXT, Verdict.PARTIAL_CHANGE, Verdict.NO_CHANGE
ENVS = 2
ALGORITHMS = [sb3.SAC, sb3.TD3, sb3.DQN, sb3.PPO]


class Counting(gym.Env):
    """Its observation is the number of steps taken, so a row of a buffer says which step it holds."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, discrete):
        self.action_space, self.steps = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,)), 0

    def reset(self, *, seed=None, options=None):
        return np.array([self.steps], np.float32), {}

    def step(self, action):
        self.steps += 1
        return self.reset()[0], float(self.steps - 1), False, False, {}


class Dial(gym.Env):
    """Shows the action just taken, with noise. Its sign is reversed from each copy's step 1,500 to 2,500."""

    observation_space = spaces.Box(-9, 9, (1,))

    def __init__(self, discrete):
        self.action_space, self.steps = spaces.Discrete(2) if discrete else spaces.Box(-1, 1, (1,)), 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        sign, self.steps = -1 if 1500 <= self.steps < 2500 else 1, self.steps + 1
        shown = sign * (2 + np.ravel(action)) + self.np_random.normal(0, 0.1)
        return shown.astype(np.float32), 0.0, False, self.steps % 50 == 0, {}


class Scripted(Detector):
    """Takes the steps, and gives the events that it is handed. Their steps are counted for each copy."""

    def __init__(self, *script):
        super().__init__(false_alarm_every=10**12)
        self.script = [replace(told, at=ENVS * told.at, changed_at=ENVS * told.changed_at) for told in script]

    def update_many(self, **columns):
        first = self.steps
        report = super().update_many(**columns)
        return replace(report, events=[event for event in self.events() if event.at >= first])

    def events(self):
        return [event for event in self.script if event.at < self.steps]


class Trace(BaseCallback):
    """The model's state as each rollout starts and ends, by the number of steps that each copy has taken."""

    def __init__(self):
        super().__init__()
        self.states, self.ends = {}, {}

    def _on_rollout_start(self):
        self.states[self.model.num_timesteps // ENVS] = state_of(self.model)

    def _on_rollout_end(self):
        self.ends[self.model.num_timesteps // ENVS] = state_of(self.model)

    def _on_step(self):
        return True


def state_of(model):
    """Every number that training changes, by part."""

    def numbers(tree):
        if isinstance(tree, dict):
            return [number for key in tree if key != "param_groups" for number in numbers(tree[key])]
        return tree.ravel().tolist()

    state = {name: numbers(tree) for name, tree in model.get_parameters().items()}
    if isinstance(model, sb3.SAC):
        state["entropy"] = model.log_ent_coef.item()
    if normaliser := model.get_vec_normalize_env():
        state["normalisation"] = [*normaliser.obs_rms.mean, normaliser.obs_rms.count, normaliser.ret_rms.var]
    return state


def make_model(algorithm=sb3.DQN, world=Counting, normalised=False, policy="MlpPolicy", **options):
    env = DummyVecEnv([lambda: world(algorithm is sb3.DQN)] * ENVS)
    if algorithm is sb3.PPO:
        usual = {"n_steps": 10, "batch_size": 20, "n_epochs": 1}
    else:
        usual = {"train_freq": 5, "learning_starts": 0, "batch_size": 8, "buffer_size": 10_000}
    env = VecNormalize(env) if normalised else env
    return algorithm(policy, env, policy_kwargs={"net_arch": [4]}, seed=0, **usual | options)


def learn(model, steps, *callbacks):
    model.learn(ENVS * steps, list(callbacks), reset_num_timesteps=False)


def held(callback):
    """The steps in each context's buffer, as `Counting` numbers them."""
    steps = {}
    for context in callback.contexts:
        with callback.using(context):
            buffer = callback.model.replay_buffer
            steps[context] = np.roll(buffer.rewards[: buffer.size(), 0], -buffer.pos).astype(int).tolist()
    return steps


def stored(callback, context):
    with callback.using(context):
        return state_of(callback.model)


@pytest.fixture
def frequent_checkpoints(monkeypatch):
    monkeypatch.setattr(closed_loop, "CHECKPOINT_EVERY", 10)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_real_change_and_return_sort_the_steps(algorithm):
    options = {"n_steps": 100} if algorithm is sb3.PPO else {"train_freq": 40}
    if algorithm is sb3.TD3:
        options["action_noise"] = NormalActionNoise(np.zeros(1), np.full(1, 0.3))
    model, callback = make_model(algorithm, Dial, normalised=True, **options), ContextMemoryCallback()
    learn(model, 2800, callback)
    assert (callback.contexts, callback.events[-1].context) == ([0, 1], 0)
    for context, sign in [] if algorithm is sb3.PPO else [(0, 1), (1, -1)]:
        with callback.using(context):
            shown = model.replay_buffer.next_observations[: model.replay_buffer.size()]
        assert np.mean(np.sign(shown) == sign) > 0.99
        assert len(shown) == pytest.approx(1000 if context else 1800, abs=10)


@pytest.mark.usefixtures("frequent_checkpoints")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_context_comes_back_as_it_was_before_the_change(algorithm):
    script = Event(1, NEW, 43, 35, 1, 0), Event(2, KNOWN, 79, 72, 0, 1), Event(3, KNOWN, 119, 119, 1, 0)
    model, trace = make_model(algorithm, normalised=True), Trace()
    learn(model, 130, ContextMemoryCallback(Scripted(*script)), trace)
    assert all(trace.states[70][part] != numbers for part, numbers in trace.states[30].items())
    switched = trace.states if algorithm is sb3.PPO else trace.ends
    assert (switched[80], switched[120]) == (trace.states[30], trace.states[70])


@pytest.mark.usefixtures("frequent_checkpoints")
@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_stored_context_is_untouched_by_later_training(algorithm):
    model, trace = make_model(algorithm, normalised=True), Trace()
    script = Event(1, NEW, 43, 35, 1, 0), Event(2, KNOWN, 63, 62, 0, 1), Event(3, KNOWN, 93, 62, 1, 1, revises=2)
    callback = ContextMemoryCallback(Scripted(*script))
    learn(model, 110, callback, trace)
    assert stored(callback, 0) == trace.states[30]


def test_a_new_context_starts_from_the_weights_in_use_and_a_partial_one_from_its_base():
    script = Event(1, NEW, 23, 12, 1, 0), Event(2, PARTIAL, 43, 42, 2, 1, base=0), Event(3, NEW, 53, 42, 3, 2)
    callback, plain = ContextMemoryCallback(Scripted(*script)), Trace()
    learn(make_model(), 60, plain)
    learn(make_model(), 60, callback)
    assert stored(callback, 1) == plain.states[20] != plain.states[0]
    assert stored(callback, 2) == stored(callback, 0) == plain.states[0]


LEFT = Event(1, NEW, 23, 20, 1, 0)
BACK = Event(2, KNOWN, 43, 40, 0, 1)


@pytest.mark.parametrize("check_every", [None, 4])
@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ([LEFT, BACK], {0: [(0, 20), (40, 80)], 1: [(20, 40)]}),
        ([LEFT, Event(2, NONE, 51, 20, 0, 0, revises=1, retired=[1])], {0: [(0, 80)]}),
        ([LEFT, Event(2, NEW, 51, 14, 1, 0, revises=1)], {0: [(0, 14)], 1: [(14, 80)]}),
        ([LEFT, Event(2, NEW, 51, 22, 1, 0, revises=1)], {0: [(0, 22)], 1: [(22, 80)]}),
        ([LEFT, BACK, Event(3, NEW, 61, 40, 2, 1, revises=2)], {0: [(0, 20)], 1: [(20, 40)], 2: [(40, 80)]}),
        ([LEFT, BACK, Event(3, NEW, 43, 42, 2, 0)], {0: [(0, 20), (40, 42)], 1: [(20, 40)], 2: [(42, 80)]}),
        (
            [LEFT, Event(2, NEW, 43, 40, 2, 1), Event(3, KNOWN, 61, 40, 0, 1, revises=2, retired=[2])],
            {0: [(0, 20), (40, 80)], 1: [(20, 40)]},
        ),
        ([LEFT, BACK, Event(3, NONE, 61, 61, 0, 0, retired=[1])], {0: [(0, 20), (40, 80)]}),
        ([LEFT, Event(2, NONE, 31, 31, 0, 1, retired=[1])], {0: [(0, 20), (31, 80)]}),
        ([LEFT, Event(2, NONE, 71, 71, 0, 1, retired=[1])], {0: [(20, 80)]}),
    ],
    ids=[
        "return",
        "withdrawal",
        "placed earlier",
        "placed later",
        "known turns new",
        "two at once",
        "new turns known",
        "another is merged",
        "merged while young",
        "merged when the more experienced",
    ],
)
def test_steps_end_in_the_buffer_of_the_last_word(script, expected, check_every):
    callback = ContextMemoryCallback(Scripted(*script), check_every=check_every)
    model = make_model()
    learn(model, 30, callback)
    learn(model, 50, callback)
    assert held(callback) == {
        context: [step for span in spans for step in range(*span)] for context, spans in expected.items()
    }


@pytest.mark.parametrize("changed_at", [57, 52, 43, 30])
def test_a_full_buffer_gives_up_the_changed_steps_and_takes_them_back(changed_at):
    script = Event(1, NEW, 59, changed_at, 1, 0), Event(2, NONE, 64, changed_at, 0, 0, revises=1, retired=[1])
    model, callback = make_model(buffer_size=ENVS * 18), ContextMemoryCallback(Scripted(*script))
    learn(model, 60, callback)
    assert {context: set(steps) for context, steps in held(callback).items()} == {
        0: set(range(42, changed_at)),
        1: set(range(max(42, changed_at), 60)),
    }
    learn(model, 5, callback)
    assert held(callback) == {0: list(range(47, 65))}


@pytest.mark.parametrize("rows", [25, 1000])
@pytest.mark.parametrize(
    "script",
    [
        [Event(1, NEW, 33, 30, 1, 0), Event(2, KNOWN, 49, 48, 0, 1), Event(3, KNOWN, 64, 58, 1, 0)],
        [Event(1, NEW, 59, 40, 1, 0)],
        [LEFT, Event(2, NEW, 31, 22, 1, 0, revises=1), Event(3, KNOWN, 59, 55, 0, 1)],
    ],
)
def test_returns_over_several_steps_stop_at_a_change(script, rows):
    callback = ContextMemoryCallback(Scripted(*script))
    learn(model := make_model(n_steps=3, gamma=1, buffer_size=ENVS * rows), 65, callback)
    for context in (0, 1):
        with callback.using(context):
            sample = model.replay_buffer.sample(1000)
        spans = zip(sample.observations.int().ravel(), sample.next_observations.int().ravel(), strict=True)
        assert sample.rewards.ravel().tolist() == [sum(range(*span)) for span in spans]


def test_a_dict_observation_moves_with_its_row():
    def keyed(discrete):
        space = spaces.Dict(a=Counting.observation_space, b=Counting.observation_space)
        return gym.wrappers.TransformObservation(Counting(discrete), lambda seen: {"a": seen, "b": 2 * seen}, space)

    model = make_model(world=keyed, policy="MultiInputPolicy")
    learn(model, 30, ContextMemoryCallback(Scripted(LEFT)))
    assert model.replay_buffer.size() == 10
    assert model.replay_buffer.next_observations["b"][:10, 1, 0].tolist() == list(range(42, 62, 2))


def test_a_switch_allocates_nothing_like_a_buffer():
    model, callback = make_model(buffer_size=10**6), ContextMemoryCallback(Scripted(LEFT, BACK))
    learn(model, 30, callback)
    tracemalloc.start()
    learn(model, 30, callback)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(callback.events) == 2
    assert peak < model.replay_buffer.observations.nbytes / 4


@pytest.mark.parametrize(("at", "trained"), [(23, range(24, 30)), (27, range(28, 30)), (28, range(20, 30))])
def test_ppo_trains_a_context_on_the_steps_that_its_own_policy_took(at, trained, monkeypatch):
    model, rollouts = make_model(sb3.PPO), []
    train = model.train

    def watched():
        rollouts.append(model.rollout_buffer.observations[:, 0, 0].tolist())
        train()

    monkeypatch.setattr(model, "train", watched)
    learn(model, 40, callback := ContextMemoryCallback(Scripted(Event(1, NEW, at, 21, 1, 0))))
    assert rollouts[2:] == [list(trained), list(range(30, 40))]
    assert callback.contexts == [0, 1]


def test_a_model_learns_on_without_the_callback_after_a_shortened_rollout():
    learn(model := make_model(sb3.PPO), 30, ContextMemoryCallback(Scripted(LEFT)))
    learn(model, 10)
    assert len(model.rollout_buffer.observations) == ENVS * 10


def test_joins_a_remote_stream_that_is_under_way(server_url):
    with Client(server_url) as client:
        stream = client.stream(uuid.uuid4().hex)
        learn(make_model(sb3.DQN, Dial, train_freq=20), 2500, ContextMemoryCallback(stream))
        model, callback = make_model(sb3.DQN, Dial, train_freq=20), ContextMemoryCallback(stream)
        learn(model, 400, callback)
    assert (callback.contexts, callback.events[-1].context) == ([0, 1], 0)
    assert model.replay_buffer.size() == pytest.approx(400, abs=10)


def test_follows_a_stream_that_others_write_to():
    detector = Scripted(Event(1, NEW, 33, 30, 1, 0), Event(2, KNOWN, 163, 160, 0, 1))
    model, callback = make_model(), ContextMemoryCallback(detector)

    def write(steps):
        ones = np.ones((ENVS * steps, 1))
        detector.update_many(states=ones, actions=ones, next_states=ones, rewards=ones[:, 0])

    learn(model, 20, callback)
    write(20)
    learn(model, 60, callback, ConvertCallback(lambda *_: write(2) or True))
    assert held(callback) == {0: [*range(20), *range(60, 80)], 1: list(range(20, 60))}


def test_contexts_are_saved_and_loaded_one_by_one(tmp_path):
    model, callback = make_model(sb3.SAC), ContextMemoryCallback(detector := Scripted(LEFT, BACK))
    learn(model, 30, callback)
    for context in callback.contexts:
        with callback.using(context):
            model.save(tmp_path / f"model-{context}")
            model.save_replay_buffer(tmp_path / f"buffer-{context}")

    later, resumed = make_model(sb3.SAC), ContextMemoryCallback(detector)
    with pytest.raises(ScdError, match="init_callback"):
        resumed.using(0)
    resumed.init_callback(later)
    for context in callback.contexts:
        with resumed.using(context):
            later.set_parameters(tmp_path / f"model-{context}")
            later.load_replay_buffer(tmp_path / f"buffer-{context}")
    assert stored(resumed, 0)["policy"] == stored(callback, 0)["policy"] != stored(callback, 1)["policy"]
    learn(later, 15, resumed)
    assert stored(resumed, 1)["policy"] == stored(callback, 1)["policy"]
    assert held(resumed) == {0: [*range(20), *range(10, 15)], 1: [*range(20, 30), *range(10)]}


def test_a_buffer_whose_steps_cannot_move_is_refused_before_any_step():
    class Prioritised(sb3.common.buffers.ReplayBuffer):
        def add(self, *transition):
            super().add(*transition)

    lean = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    for options in (lean, {"replay_buffer_class": Prioritised}):
        model = make_model(**options)
        with pytest.raises(InvalidInput, match=next(iter(options))):
            learn(model, 5, ContextMemoryCallback())
        assert model.num_timesteps == 0
