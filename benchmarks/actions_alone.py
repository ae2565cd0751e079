"""Actions alone: the probing agent's verdicts, plain Q-learners, sessions of a Markov source, and speed."""

from statistics import median

import numpy as np

from benchmarks.q_learners import HABITS, q_learning, worlds
from benchmarks.timing import best_seconds
from scd import Detector
from scd_client.experiments import load
from scd_client.experiments.runner import plan, play
from scd_client.experiments.scoring import answers, chains, detection

SEEDS = range(200, 230)


def spared(run):
    """The most that rehearsals save by not exploring: they are every fifth episode, at best on the shortest way."""
    rows = [row for row in run.episodes if row["segment"]]
    shortest = {row["context"]: row["steps"] for row in sorted(rows, key=lambda row: -row["steps"])}
    return sum(row["steps"] - row["avoidable_steps"] - shortest[row["context"]] for row in rows) / 5


def probing(seeds=SEEDS, **options):
    print("Avoidable steps over repairing's, target 0.65 (as if rehearsals explored); returns right 95%; found 90%")
    rooms = load("rooms")
    for scenario in ("walls", "doors", "goal", "reopen"):
        plain, runs = (
            [play(rooms, trial) for trial in plan(rooms, seeds, [scenario], [agent], options=options)]
            for agent in ("repairing", "verdicts_actions")
        )
        spent = [
            sum(row["avoidable_steps"] for run in each for row in run.episodes if row["segment"])
            for each in (runs, plain)
        ]
        found = [answer for run in runs for answer in answers(run)]
        named = {
            verdict.value: f"{sum(right)}/{len(right)}"
            for verdict in sorted({answer.switch.verdict for answer in found})
            if (right := [answer.right for answer in found if answer.switch.verdict == verdict])
        }
        print(
            f"  {scenario:7}{spent[0] / spent[1]:.2f} ({(spent[0] + sum(map(spared, runs))) / spent[1]:.2f})"
            f"  right {named}"
            f"  found {sum(answer.first is not None for answer in found)}/{len(found)}"
            f"  delay {median(answer.first.at - answer.switch.step for answer in found if answer.first):.0f}"
            f"  false alarms {sum(detection(run)['false_alarms'] for run in runs)}"
        )


def plain_learners(seed=200):
    print("Q-learners that never probe, default settings (the table alone in brackets)")
    for name, (before, after) in worlds().items():
        quiet = learned = 0
        false_alarms, delays = {None: 0, False: 0}, []
        for index, habits in enumerate(HABITS):
            schedule = [(before, 3000 if name == "Taxi" else 600), (after, 40)]
            columns, (_, change) = q_learning(schedule, habits, seed + index)
            ends = np.flatnonzero(columns["terminated"][:change] | columns["truncated"][:change])
            quiet += change
            for learner in (False, None):
                alarms = [chain[0].at for chain in chains(Detector(learner=learner).update_many(**columns).events)]
                false_alarms[learner] += sum(at < change for at in alarms)
            if np.median(np.diff(ends)[-40:]) <= 25:  # it has found a way
                learned += 1
                delays += [at - change for at in alarms if at >= change][:1]
        print(
            f"  {name:18} false alarms {false_alarms[None]} ({false_alarms[False]}) in {quiet:,} steps;"
            f" found {len(delays)}/{learned}, median delay {median(delays):.0f}"
        )


def sessions(seed, change=3000, shortest=10, longest=60):
    """Two first-order sources in turn, cut into sessions at random."""
    random = np.random.default_rng(seed)
    first = np.array([random.permutation([0.55, 0.25, 0.12, 0.08]) for _ in range(4)])
    tables, symbols = [table.cumsum(axis=1)[:, :3].tolist() for table in (first, np.roll(first, 1, axis=1))], [0]
    for step, draw in enumerate(random.random(2 * change - 1).tolist(), 1):
        symbols.append(sum(draw > edge for edge in tables[step >= change][symbols[-1]]))
    ends = random.integers(shortest, longest + 1, size=2 * change).cumsum()
    return {"actions": np.array(symbols), "terminated": np.isin(np.arange(2 * change), ends)}


def markov_sessions():
    same = 0
    for seed in SEEDS:
        columns = sessions(seed)
        same += Detector().update_many(**columns).events == Detector(learner=False).update_many(**columns).events
    print(f"Sessions of a Markov source: the table's own events in {same}/{len(SEEDS)} streams")


def rate(work, steps):
    return steps / best_seconds(work, 3) / 1e6


def speed():
    from river.drift import ADWIN

    before, after = worlds()["wall"]
    routes, _ = q_learning([(before, 10_000), (after, 10_000)] * 2, HABITS[-1], seed=0)
    endless = {"actions": np.random.default_rng(0).integers(4, size=len(routes["actions"]))}
    values = endless["actions"][:100_000].tolist()

    def adwin():
        update = ADWIN().update
        for value in values:
            update(value)

    def one_by_one(columns, settings):
        update, ends = Detector(**settings).update, columns.get("terminated", endless["actions"] < 0)
        for action, terminated in zip(columns["actions"][:100_000].tolist(), ends.tolist(), strict=False):
            update(action, terminated=terminated)

    peer = rate(adwin, len(values))
    print(f"Million steps a second: update_many (over one ADWIN's {peer:.1f}; target 2), and update")
    for name, columns, settings in (
        ("no episode ends", endless, {}),
        ("  the table alone", endless, {"learner": False}),
        ("a learner", routes, {}),
        ("slwe", endless, {"method": "slwe"}),
    ):
        many = rate(lambda c=columns, s=settings: Detector(**s).update_many(**c), len(columns["actions"]))
        single = rate(lambda c=columns, s=settings: one_by_one(c, s), len(values))
        print(f"  {name:18}{many:5.1f} ({many / peer:.1f}x) {single:5.2f}")


def main():
    probing()
    plain_learners()
    markov_sessions()
    speed()


if __name__ == "__main__":
    main()
