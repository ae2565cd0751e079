"""The wrappers among Gymnasium's own tools, and on the observations of other libraries."""

import pickle
import uuid

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TransformObservation
from gymnasium.wrappers.vector import DictInfoToList

from scd import Detector, InvalidInput
from scd_client import Client
from scd_client.gym import DetectChanges, VectorDetectChanges
from tests.client.worlds import Replayed, Ring, Witness


def run(env, steps=700):
    env.reset(seed=0)
    for action in np.random.default_rng(0).integers(2, size=steps):
        if any(env.step(action)[2:4]):
            env.reset()
    return env.detector


@pytest.mark.filterwarnings("ignore:.*different from the unwrapped version")
@pytest.mark.parametrize("remote", [False, True])
def test_gymnasiums_checker_passes(remote, server_url):
    with Client(server_url) as client:
        env = DetectChanges(gym.make("FrozenLake-v1"), client.stream(uuid.uuid4().hex) if remote else None)
        check_env(env, skip_render_check=True)
        assert env.flush().steps > 2


def test_reports_are_equal_if_their_context_and_events_are():
    env = DetectChanges(gym.wrappers.Autoreset(Ring()))
    first = env.reset()[1]["scd"]
    reports = [env.step(action)[4]["scd"] for action in np.random.default_rng(0).integers(2, size=700)]
    told = next(step for step, report in enumerate(reports) if report)
    assert first == reports[told - 1] != reports[-1] != reports[told]


def test_the_spec_makes_a_like_environment_with_a_detector_of_its_own():
    env = DetectChanges(gym.make("FrozenLake-v1"), Detector(false_alarm_every=500), rewards=False)
    outer = gym.wrappers.RecordEpisodeStatistics(env)
    run(env, 5)
    for spec in (env.spec, EnvSpec.from_json(env.spec.to_json()), outer.spec):
        twin = gym.make(spec)
        twin.reset()
        assert twin.step(0)[4]["scd"].steps == 1
        detector = twin.get_wrapper_attr("detector")
        assert (detector.settings, detector.layout.columns) == (env.detector.settings, env.detector.layout.columns)
    assert env.detector.steps == 5


def test_settings_cannot_go_with_a_detector():
    with pytest.raises(InvalidInput, match="settings: cannot go with a detector"):
        DetectChanges(Ring(), Detector(), settings={"false_alarm_every": 500})


def test_numpy_to_torch_passes_reports_on():
    torch = pytest.importorskip("torch", reason="needs the sb3 extra")
    single = gym.wrappers.NumpyToTorch(DetectChanges(gym.make("Pendulum-v1")))
    vector = gym.wrappers.vector.NumpyToTorch(VectorDetectChanges(gym.make_vec("Pendulum-v1", 3)))
    for env, action in ((single, torch.zeros(1)), (vector, torch.zeros(3, 1))):
        assert env.reset(seed=0)[1]["scd"].steps == 0
        observation, *_, info = env.step(action)
        assert isinstance(observation, torch.Tensor)
        assert (info["scd"].steps, info["scd"].verdict) == (len(action), "no_change")


def test_a_vectors_report_reads_as_one_and_as_one_for_each_copy():
    whole, inner = (VectorDetectChanges(SyncVectorEnv([lambda: Ring(200)] * 2)) for _ in range(2))
    listed, events = DictInfoToList(inner), []
    whole.reset(seed=0)
    assert [info["scd"].steps for info in listed.reset(seed=0)[1]] == [0, 0]
    for actions in np.random.default_rng(0).integers(2, size=(350, 2)):
        report = pickle.loads(pickle.dumps(whole.step(actions)[4]["scd"]))
        assert [info["scd"].to_dict() for info in listed.step(actions)[4]] == [report.to_dict()] * 2
        assert bool(report) == bool(report.events)
        events += report.events
    assert events == whole.detector.events() != []


def test_the_autoreset_mode_is_the_vectors_own_where_metadata_is_shared():
    vector, other = (SyncVectorEnv([Ring], autoreset_mode=mode) for mode in ("SameStep", "NextStep"))
    vector.metadata = other.metadata  # as it is before Gymnasium 1.4
    assert vector.metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP
    env = VectorDetectChanges(vector, Witness())
    env.reset(seed=0)
    for _ in range(20):
        env.step(np.array([1]))
    assert env.detector.moves() == vector.envs[0].log


def test_a_clock_and_notices_beside_a_discrete_state_change_no_event():
    """In the form that ns-gym gives them."""
    world = Ring()
    space = spaces.Dict(
        state=world.observation_space,
        env_change=spaces.Dict(P=spaces.Discrete(2)),
        delta_change=spaces.Dict(P=spaces.Box(-np.inf, np.inf, ())),
        relative_time=spaces.Box(0, np.inf, ()),
    )

    def observe(state):
        return {"state": state, "env_change": {"P": 0}, "delta_change": {"P": 0.0}, "relative_time": world.steps}

    detector = run(DetectChanges(TransformObservation(world, observe, space), Witness()))
    assert detector.moves() == world.log
    assert detector.events() == run(DetectChanges(Ring())).events() != []


class Mission(spaces.Space):
    """As MiniGrid's: a space of strings that is no `Text`."""

    def __init__(self):
        super().__init__(dtype=str)

    def __eq__(self, other):
        return isinstance(other, Mission)


def test_a_mission_in_words_is_part_of_the_state():
    space = spaces.Dict(image=spaces.Box(0, 255, (7, 7, 3), np.uint8), direction=spaces.Discrete(4), mission=Mission())
    missions = ["get the key", "get the ball", "get the key"]

    def make():
        views = [{"image": np.ones((7, 7, 3), np.uint8), "direction": 2, "mission": words} for words in missions]
        return Replayed(space, spaces.Discrete(2), views)

    single, vector = DetectChanges(make(), Witness()), VectorDetectChanges(SyncVectorEnv([make]), Witness())
    for env, action in ((single, 1), (vector, np.array([1]))):
        env.reset()
        env.step(action)
        env.step(action)
    (key, _, ball), (_, _, key_again) = single.detector.moves()
    assert key == key_again != ball
    assert vector.detector.moves() == single.detector.moves()
    assert single.detector.settings.kind == "discrete"


class Bandit(gym.Env):
    """The better arm changes at step 1,000."""

    action_space = spaces.Discrete(2)

    def __init__(self, observation_space):
        self.observation_space, self.steps = observation_space, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return None, {}

    def step(self, action):
        best, self.steps = self.steps // 1000, self.steps + 1
        return None, float(self.np_random.random() < (0.9 if action == best else 0.1)), True, False, {}


@pytest.mark.parametrize("space", [spaces.Discrete(1), spaces.Tuple([]), None])
def test_a_bandit_needs_no_state(space):
    assert 1000 <= run(DetectChanges(Bandit(space)), 1100).events()[0].at < 1100
