import math

import numpy as np
import pytest

from scd import Event, Verdict
from scd_client.agents.loop import Run
from scd_client.experiments.base import Experiment, Trial
from scd_client.experiments.scoring import detection, right_context_share
from scd_client.experiments.summary import half_width, summarize
from scd_client.worlds.schedule import Switch

NEW, KNOWN, PARTIAL = Verdict.NEW_CONTEXT, Verdict.KNOWN_CONTEXT, Verdict.PARTIAL_CHANGE
SWITCHES = [Switch(100, 1, 1, 1, NEW, None, []), Switch(200, 2, 2, 0, KNOWN, None, [])]


def run_with(*events):
    return Run([{"context": context, "steps": 100} for context in (0, 1, 0)], list(events), SWITCHES)


def test_a_chain_is_timed_by_its_first_event_and_judged_by_its_last():
    run = run_with(
        Event(1, NEW, 20, 10, 1, 0),
        Event(2, Verdict.NO_CHANGE, 30, 10, 0, 1, revises=1, retired=[1]),
        Event(3, PARTIAL, 110, 100, 2, 0, base=0),
        Event(4, NEW, 150, 100, 2, 0, revises=3),
        Event(5, KNOWN, 220, 200, 0, 2),
    )
    assert detection(run) == {"right_verdicts": 1, "median_delay": 15, "false_alarms": 1, "contexts": 2}
    assert right_context_share(run) == pytest.approx(260 / 300)


def test_a_merge_is_no_alarm_and_puts_the_agent_on_the_merged_context():
    run = run_with(
        Event(1, NEW, 100, 100, 1, 0),
        Event(2, NEW, 200, 200, 2, 1),
        Event(3, Verdict.NO_CHANGE, 230, 230, 0, 2, retired=[2]),
    )
    assert detection(run) == {"right_verdicts": 0.5, "median_delay": 0, "false_alarms": 0, "contexts": 2}
    assert right_context_share(run) == pytest.approx(270 / 300)


def test_a_return_to_the_wrong_context_is_wrong():
    run = run_with(Event(1, NEW, 50, 50, 1, 0), Event(2, NEW, 100, 100, 2, 1), Event(3, KNOWN, 200, 200, 1, 2))
    assert detection(run)["right_verdicts"] == 0.5


def test_neither_silence_nor_a_new_context_each_time_scores_well():
    assert detection(run_with())["right_verdicts"] == 0
    forgetful = run_with(Event(1, NEW, 100, 100, 1, 0), Event(2, NEW, 200, 200, 2, 1))
    assert right_context_share(run_with()) == right_context_share(forgetful) == pytest.approx(2 / 3)


@pytest.mark.parametrize(("count", "quantile"), [(2, 12.706), (10, 2.262), (31, 2.042), (1001, 1.962)])
def test_intervals_are_students(count, quantile):
    values = np.arange(count, dtype=float)
    assert half_width(values) == pytest.approx(quantile * values.std(ddof=1) / math.sqrt(count), rel=1e-3)


def test_a_ratio_is_of_means_and_paired_by_seed():
    class Costs(Experiment):
        relative = {"cost": "base"}  # noqa: RUF012

        def measure(self, trial, run):
            return {"cost": (trial.seed + 1) * (2 if trial.agent == "base" else 1), "absent": math.nan}

    results = [(Trial("s", agent, seed, 1), None) for agent in ("base", "ours") for seed in range(3)]
    summary = {(row.agent, row.measure): (row.mean, row.ci95) for row in summarize(Costs(), results)}
    assert summary["ours", "cost/base"] == (0.5, 0)
    assert summary["ours", "cost"] == pytest.approx((2, 4.303 / math.sqrt(3)), rel=1e-3)
    assert ("ours", "absent") not in summary


def test_the_best_baseline_is_chosen_for_each_measure_by_its_mean():
    costs = {"one": {"early": 2, "late": 8}, "other": {"early": 4, "late": 5}, "ours": {"early": 1, "late": 1}}

    class Costs(Experiment):
        relative, baselines = {"early": "one", "late": "one"}, ("one", "other", "not run")

        def measure(self, trial, run):
            return costs[trial.agent]

    results = [(Trial("s", agent, 0, 1), None) for agent in costs]
    ours = {row.measure: row.mean for row in summarize(Costs(), results) if row.agent == "ours"}
    assert (ours["early/best"], ours["late/best"], ours["late/one"]) == (1 / 2, 1 / 5, 1 / 8)
