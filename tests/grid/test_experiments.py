import csv

import pytest

from scd import Detector, Verdict
from scd.errors import InvalidInput
from scd_client.experiments import load
from scd_client.experiments.runner import plan, play, run_trials, write
from scd_client.experiments.scoring import answers
from scd_client.grid.agents import LEARNERS
from tests.grid.support import two_doors


def run(name, scenario, agent, seed=0, server=None, **options):
    experiment = load(name)
    (trial,) = plan(experiment, [seed], [scenario], [agent], options=options)
    result = play(experiment, trial, server)
    return result, experiment.measure(trial, result)


def wasted(scenario, agent, measure):
    return sum(run("rooms", scenario, agent, seed)[1][measure] for seed in range(4))


@pytest.mark.parametrize("scenario", ["walls", "doors"])
def test_verdicts_save_steps_over_the_best_agent_without_a_detector(scenario):
    assert wasted(scenario, "verdicts", "on_returns") < 0.5 * wasted(scenario, "union", "on_returns")


@pytest.mark.parametrize("scenario", ["walls", "goal", "reopen"])
def test_habits_save_steps_and_the_oracle_saves_more(scenario):
    oracle, union, repairing = (
        wasted(scenario, agent, "avoidable_steps") for agent in ("oracle", "union", "repairing")
    )
    assert oracle < union < 0.6 * repairing


def test_the_late_oracle_is_told_only_once_the_change_has_shown():
    result, _ = run("rooms", "walls", "oracle_late", episodes=10)
    assert [event.context for event in result.events] == [1, 0, 2, 1, 3, 2, 0, 1, 3]
    assert [event.changed_at for event in result.events] == [switch.step for switch in result.switches]


def test_an_agent_follows_the_verdicts_of_slwe_on_its_actions():
    made = []

    def detectors(**settings):
        made.append(Detector(**settings))
        return made[0]

    rooms = load("rooms")
    agent = rooms.agent(plan(rooms, [0], ["walls"], ["verdicts_slwe"])[0], detectors)
    events = agent.run(0).events
    assert (made[0].settings.method, "states" in made[0].layout.columns) == ("slwe", False)
    assert events == made[0].events() != []
    assert set(agent.memory.learners) == {context.id for context in made[0].contexts()}


def test_a_changed_door_is_a_partial_change_at_that_door():
    result, _ = run("rooms", "reopen", "verdicts")
    first, second = answers(result)[:2]
    assert first.last.verdict == Verdict.PARTIAL_CHANGE
    assert first.first.region[0] in first.switch.region
    assert (second.last.verdict, second.last.context) == (Verdict.KNOWN_CONTEXT, 0)


def test_switches_may_fall_within_episodes_and_at_uneven_times():
    result, measures = run("rooms", "walls", "verdicts", mid_episode=True, uneven=True, episodes=20)
    starts = {sum(row["steps"] for row in result.episodes[: switch.episode]) for switch in result.switches}
    assert len(result.episodes) == 200
    assert len({switch.episode % 20 for switch in result.switches}) > 1
    assert sum(switch.step not in starts for switch in result.switches) >= 7
    assert measures["right_verdicts"] > 0.7


@pytest.mark.parametrize("learner", LEARNERS)
@pytest.mark.parametrize("agent", load("rooms").agents)
def test_each_learner_works_with_each_source(learner, agent):
    result, _ = run("rooms", "walls", agent, learner=learner, size=9, rooms=2, episodes=30)
    assert sum(row["success"] for row in result.episodes) > 0.9 * len(result.episodes)
    assert sum(row["avoidable_steps"] for row in result.episodes[25:30]) < sum(
        row["steps"] for row in result.episodes[:2]
    )


def test_a_remote_run_equals_an_embedded_one(server_url):
    embedded, remote = (
        run("rooms", "walls", "verdicts", server=url, size=11, episodes=6)[0] for url in (None, server_url)
    )
    assert embedded.events
    assert (embedded.events, embedded.episodes) == (remote.events, remote.episodes)


@pytest.mark.parametrize("agent", ["rlcd", "verdicts"])
def test_the_cat_keeps_up_with_the_oracle_once_it_has_seen_each_direction(agent):
    oracle, single, told = (run("ball", "directions", each)[1] for each in ("oracle", "single", agent))
    assert told["steps_after_return"] < 1.1 * oracle["steps_after_return"] < single["steps_after_return"]
    assert told["contexts"] == 4


def test_runs_on_map_files_are_not_named_after_the_generated_scenarios():
    rooms, options = load("rooms"), {"map": "open.txt"}
    assert [trial.scenario for trial in plan(rooms, [0], agents=["union"], options=options)] == ["map", "map_slip"]
    with pytest.raises(InvalidInput, match="'doors' is not one of map, map_slip"):
        plan(rooms, [0], ["doors"], options=options)


def test_maps_come_from_files(tmp_path):
    paths = [tmp_path / name for name in ("open.txt", "closed.txt", "small.txt")]
    for path, text in zip(paths, (two_doors(), two_doors(closed=True), "S.G"), strict=True):
        path.write_text(str(text))
    result, _ = run("rooms", "map", "oracle", map=f"{paths[0]},{paths[1]}", epsilon=0, episodes=15)
    assert [row["steps"] for row in result.episodes[14::15]] == [7, 13] * 3
    assert run("rooms", "map", "verdicts", map=f"{paths[0]},{paths[1]}")[1]["right_verdicts"] == 1
    assert {row["context"] for row in run("rooms", "map", "oracle", map=str(paths[0]))[0].episodes} == {0, 1, 2}
    with pytest.raises(InvalidInput, match=r"small.txt: has \(1, 3\) rows and columns"):
        run("rooms", "map", "oracle", map=f"{paths[0]},{paths[2]}")


@pytest.mark.parametrize(
    ("name", "scenario", "agents", "options", "plots"),
    [
        ("rooms", "doors", ["repairing", "verdicts"], {"episodes": 6, "size": 11}, {"steps", "verdicts-maps"}),
        ("options", "step_cost_30", ["flat", "hrl"], {"moves": 1}, {"steps", "subgoals"}),
        ("options", "door_30", ["hrl"], {"moves": 1, "door_width": 2, "learner": "q"}, {"steps", "subgoals"}),
        ("ball", "directions", ["oracle"], {"episodes": 5, "size": 5}, {"steps"}),
    ],
)
def test_an_experiment_writes_its_tables_and_plots(tmp_path, name, scenario, agents, options, plots):
    experiment = load(name)
    write(experiment, run_trials(experiment, plan(experiment, [0], [scenario], agents, options=options)), tmp_path)
    assert {path.name for path in tmp_path.glob("*.png")} == {f"{scenario}-{plot}.png" for plot in plots}
    with (tmp_path / "episodes.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert {row["agent"] for row in rows} == set(agents)
    assert all(float(row["avoidable_steps"]) < int(row["steps"]) for row in rows)
