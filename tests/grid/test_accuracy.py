from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

from scd.verdicts import Event, Verdict
from scd_client.agents.loop import Run
from scd_client.experiments.accuracy import Accuracy, Conditions, criteria, schedule
from scd_client.experiments.runner import plan, play, run_trials, write
from scd_client.worlds.schedule import Switch
from tests.grid import naive


@pytest.mark.parametrize("distance", [1, 2, 8, 24])
def test_consecutive_maps_have_one_best_route_each_at_the_hamming_distance(distance):
    segments, routes = schedule(Conditions(hamming=distance), 60, seed=0).segments, []
    for grid in (segment.setting for segment in segments):
        graph = naive.graph_of(grid)
        (route,) = nx.all_shortest_paths(graph, grid.start, grid.goals[0])
        routes.append(np.diff(route))
        assert nx.is_connected(graph) and nx.cycle_basis(graph)
    assert [(one != other).sum() for one, other in pairwise(routes)] == [distance] * 5
    assert len({segment.episodes for segment in segments}) > 1


def test_criteria_count_episodes():
    switches = [Switch(10 * episode, episode, 1, 1, Verdict.NEW_CONTEXT, None, []) for episode in (20, 50, 80)]
    alarms = (15, 225, 226, 700, 805)  # early, timely, twice, too late, withdrawn
    events = [Event(number, Verdict.NEW_CONTEXT, at, at, number, 0) for number, at in enumerate(alarms, 1)]
    events.append(Event(6, Verdict.NO_CHANGE, 850, 805, 0, 0, revises=5))
    assert criteria(Run([{"steps": 10}] * 100, events, switches)) == pytest.approx(
        {
            "sensitivity": 1 / 3,
            "specificity": 94 / 97,
            "false_negative_rate": 2 / 3,
            "false_positive_rate": 3 / 97,
            "predictive_value_positive": 1 / 4,
            "predictive_value_negative": 94 / 96,
            "false_alarm_rate": 3 / 4,
            "false_reassurance": 2 / 96,
            "delay": 25,
        }
    )


@pytest.mark.parametrize(("agent", "least_sensitivity"), [("evidence", 0.4), ("slwe", 0.25)])
def test_a_listener_finds_changes_and_most_of_its_alarms_are_true(agent, least_sensitivity):
    experiment = Accuracy()
    found = [criteria(play(experiment, trial)) for trial in plan(experiment, range(10), ["hamming-8"], [agent])]
    assert np.mean([each["sensitivity"] for each in found]) >= least_sensitivity
    assert np.nanmean([each["predictive_value_positive"] for each in found]) >= 0.75


def test_every_detector_is_measured_and_plotted(tmp_path):
    experiment = Accuracy()
    results = run_trials(experiment, plan(experiment, [0], ["hamming-8"]))
    sensitivity = {
        each.agent: each.mean for each in write(experiment, results, tmp_path) if each.measure == "sensitivity"
    }
    assert set(sensitivity) == set(Accuracy.agents)
    assert sensitivity["silent"] == 0
    assert min(sensitivity[agent] for agent in ("evidence_probing", "evidence_states")) >= 0.6
    assert {path.name for path in tmp_path.glob("*.png")} == {"criteria.png", "hamming-8-scores.png"}
