"""The closed loop in which the detector sees actions, episode ends and `probing` alone."""

from dataclasses import replace
from statistics import fmean

import pytest

from scd import Detector
from scd_client.experiments import load
from scd_client.experiments.runner import plan, play
from scd_client.experiments.scoring import answers, chains

ROOMS = load("rooms")


def trial(scenario, agent="verdicts_actions", seed=0, **options):
    return plan(ROOMS, [seed], [scenario], [agent], options=options)[0]


def avoidable(run):
    return sum(row["avoidable_steps"] for row in run.episodes if row["segment"])


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("scenario", "learner"), [("walls", "sweeping"), ("doors", "hrl"), ("reopen", "sweeping")])
def test_every_change_is_found_and_every_return_named(scenario, learner, seed):
    run = play(ROOMS, trial(scenario, seed=seed, learner=learner))
    found = answers(run)
    assert len(chains(run.events)) == len(found) == 9
    assert all(answer.first for answer in found)
    assert all(answer.right for answer in found if answer.switch.verdict == "known_context")


def test_verdicts_save_steps_and_include_a_partial_change():
    told, untold = (
        [play(ROOMS, trial("goal", agent, seed)) for seed in range(3)] for agent in ("verdicts_actions", "repairing")
    )
    assert sum(map(avoidable, told)) < 0.5 * sum(map(avoidable, untold))
    assert {event.verdict for run in told for event in run.events} >= {"new_context", "known_context", "partial_change"}


def test_a_closed_door_is_a_partial_change_of_its_own_map_and_not_of_the_last():
    found = [answer for seed in range(5) for answer in answers(play(ROOMS, trial("walls", seed=seed)))]
    for verdict in ("partial_change", "new_context"):
        assert fmean(answer.right for answer in found if answer.switch.verdict == verdict) >= 0.6


class Recorded(Detector):
    def feed(self, batch):
        report = super().feed(batch)
        self.heard.append((set(batch.data()), report.armed, report.steps))
        return report


def test_the_detector_gets_actions_alone_and_is_unarmed_while_the_agent_first_learns():
    detector = Recorded(learner=True)
    detector.heard = []
    run = ROOMS.agent(trial("walls", episodes=30), lambda **_: detector).run(0)
    assert all(columns == {"actions"} for columns, *_ in detector.heard)
    armed_at = next(steps for _, armed, steps in detector.heard if armed)
    assert sum(row["steps"] for row in run.episodes[:7]) < armed_at < run.switches[0].step


class Undecided(Detector):
    def feed(self, batch):
        return replace(self.report(), armed=True, score=0.5)


def test_without_verdicts_the_agent_never_switches():
    agent = ROOMS.agent(trial("walls", episodes=3), lambda **_: Undecided(learner=True))
    agent.run(0)
    assert list(agent.memory.learners) == [0]


def test_over_http_the_run_is_the_same(server_url):
    short = plan(ROOMS, [0], ["walls"], ["verdicts_actions"], check_every=64, options={"episodes": 25, "size": 14})[0]
    embedded, remote = play(ROOMS, short), play(ROOMS, short, server_url)
    assert any(event.verdict == "known_context" for event in embedded.events)
    assert (remote.events, remote.episodes) == (embedded.events, embedded.episodes)
