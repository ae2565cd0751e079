import gymnasium as gym
import numpy as np
import pytest

from scd import InvalidInput, Verdict
from scd.steps import Batch
from scd_client.agents.loop import Agent
from scd_client.agents.sources import Source
from scd_client.experiments.pendulum import Pendulum, schedule
from scd_client.experiments.runner import plan, play
from scd_client.learners.tape import Tape, transitions
from scd_client.pendulum import networks
from scd_client.pendulum.learner import ValueGradient
from scd_client.pendulum.quality import QualityTrace, log_quality, update_traces
from scd_client.pendulum.world import Conditions, WindyPendulum
from scd_client.worlds.schedule import Scheduled, Segment
from tests.pendulum import naive

WINDY = [Segment(0, Conditions(wind=-3), 2), Segment(1, Conditions(wind=3), 1, delay=33)]


def trained(world, check_every=50):
    learner = ValueGradient(0)
    return learner, Agent(Scheduled(world, WINDY), learner, Source(), check_every).run(0)


def measures(scenario, agent, episodes=40):
    (trial,) = plan(Pendulum(), [0], [scenario], [agent], options={"episodes": episodes})
    run = play(Pendulum(), trial)
    return Pendulum().measure(trial, run), run


def test_the_kernels_equal_the_plain_equations():
    world, learner, twin, noise = WindyPendulum(Conditions(wind=3)), ValueGradient(0), naive.Module(), 0.0
    draws, tape = learner.exploration.ahead(1000), Tape(world.reset(seed=0)[0], world.action_space)
    learner.advance(world, tape, 400)
    for draw, (state, (torque,), reward, after, *ends) in zip(draws, transitions(tape.since(0)), strict=False):
        noise = np.clip(noise - 0.02 * noise + 0.2 * draw, -1, 1)
        assert torque == pytest.approx(twin.torque(state, noise), abs=1e-5)
        twin.adjust(state, torque, reward, after, *ends)
    np.testing.assert_allclose(learner.module.ravel(), twin.flat(), atol=1e-9)

    networks.featurize(state, learner.features[0])
    quality = np.exp(log_quality(learner.module, learner.features[0], torque, state, after))
    assert quality == pytest.approx(twin.quality(state, torque, after))


def test_a_failure_is_worth_minus_one():
    learner, twin, state, after = ValueGradient(), naive.Module(), np.array([3.1, 9.0]), np.array([-3.1, 9.1])
    learner.learn(state, np.array([1.0]), -1.0, after, True, False)
    twin.adjust(state, 1.0, -1.0, after, True, False)
    np.testing.assert_allclose(learner.module.ravel(), twin.flat(), atol=1e-9)


def test_replay_takes_plain_torques_and_refuses_another_worlds_states():
    replayed, taught = ValueGradient(), ValueGradient()
    steps = {"states": [[3.0, 1.0]], "actions": [2], "rewards": [-1], "next_states": [[3.02, 1.1]]}
    replayed.replay(Batch.parse(steps))
    taught.learn([3.0, 1.0], 2, -1, [3.02, 1.1], False, False)
    assert np.array_equal(replayed.module, taught.module)
    for state in ([3.0], [-1.0, 0.1, 1.0]):
        with pytest.raises(InvalidInput, match="states: must have a width of 2"):
            replayed.replay(Batch.parse(steps | {"states": [state], "next_states": [state]}))


def test_traces_follow_equation_8_above_the_critical_floor():
    logs, traces = np.zeros(3), np.ones(3)
    for qualities in np.random.default_rng(0).uniform(0.001, 1, (50, 3)) ** 3:
        update_traces(logs, np.log(qualities))
        traces = qualities * np.maximum(traces, traces[0]) ** 0.9
        np.testing.assert_allclose(np.exp(logs), traces / traces.max())


def test_compiled_batches_of_any_size_equal_gymnasium_steps():
    stepped, expected = trained(gym.Wrapper(WindyPendulum()))
    for check_every in (1, 7, 5000):
        learner, run = trained(WindyPendulum(), check_every)
        assert run.episodes == expected.episodes
        assert np.array_equal(learner.module, stepped.module)


def test_algorithm_1_switches_at_once_whatever_the_batch_size():
    runs = [Agent(schedule("flip", 10, 2), ValueGradient(0), QualityTrace(), size).run(0) for size in (7, 1000)]
    assert runs[0].events and runs[0] == runs[1]


def test_forgetting_touches_only_the_models_experience_near_the_box():
    learner, _ = trained(WindyPendulum())
    before = learner.copy().module
    box = {"low": [2.5, -1.0], "high": [3.1, 1.0]}
    learner.forget([box | {"outputs": ["reward"]}])
    assert np.array_equal(learner.module, before)
    learner.forget([box | {"outputs": ["state[1]"]}])
    changed = (learner.module != before).reshape(-1, 9, 9)
    rows, angles, velocities = (set(indices.tolist()) for indices in changed.nonzero())
    assert (min(rows), angles, velocities) == (networks.VARIANCE, {7, 8, 0}, {3, 4, 5})


def test_the_papers_comparison_reproduces():
    single, oracle, traced = (measures("flip", agent)[0] for agent in ("single", "oracle", "quality_trace"))
    assert oracle["reward_after_return"] > 0.6 > 0.5 > single["reward_after_return"]
    assert traced["reward_after_return"] > 0.9 * oracle["reward_after_return"]
    assert traced["contexts"] == 2


def test_a_model_that_keeps_learning_recovers_sooner_than_one_that_stops():
    single, tracking = (measures("flip", agent, episodes=100)[0] for agent in ("single", "tracking"))
    assert tracking["reward_after_return"] > single["reward_after_return"] + 0.1


def test_verdicts_match_the_oracle_with_two_contexts():
    found, _ = measures("flip", "verdicts")
    assert found["reward_after_return"] > 0.85 * measures("flip", "oracle")[0]["reward_after_return"]
    assert (found["contexts"], found["right_verdicts"]) == (2, 1)


@pytest.mark.parametrize("scenario", ["weak", "noisy", "sector"])
def test_verdicts_follow_changes_that_a_balanced_pendulum_hardly_feels(scenario):
    found, _ = measures(scenario, "verdicts", episodes=25)
    assert found["right_context"] > 0.9 and found["contexts"] == 2


def test_a_new_reward_is_a_partial_change_that_costs_the_agent_little():
    found, run = measures("reward", "verdicts")
    partial = next(event for event in run.events if event.verdict == Verdict.PARTIAL_CHANGE)
    assert [box["outputs"] for box in partial.region] == [["reward"]]
    assert found["reward_after_first"] > 0.9 * measures("reward", "oracle")[0]["reward_after_first"] > 0.45
