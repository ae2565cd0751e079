"""Actions alone.

rooms     the verdicts of the grid agent that runs trials
changes   plain Q-learners, overheard through one change
returns   kinds of learner in mazes that return: overheard, and in a context memory
sessions  a Markov source that is cut into episodes
speed     steps a second
"""

import argparse
import random
from bisect import bisect_left
from collections import Counter
from itertools import product
from statistics import median

import numpy as np

from benchmarks.q_learners import HABITS, KINDS, QLearner, live, q_learning, shortest_way, worlds
from benchmarks.timing import best_seconds
from scd import Detector
from scd_client import ContextMemory
from scd_client.experiments import load
from scd_client.experiments.runner import plan, play
from scd_client.experiments.scoring import answers, chains, detection

SEEDS = range(200, 230)
MAZES = ("wall", "wall, 5% slip", "open room")  # those that charge for each step, as the temperature assumes
STAYS, STAY_EPISODES = 6, 300


def spared(run):
    """The most that rehearsals save by not exploring: they are every sixth episode, at best on the shortest way."""
    rows = [row for row in run.episodes if row["segment"]]
    shortest = {row["context"]: row["steps"] for row in sorted(rows, key=lambda row: -row["steps"])}
    return sum(row["steps"] - row["avoidable_steps"] - shortest[row["context"]] for row in rows) / 6


def probing(seeds=SEEDS[:10], **options):
    print("Avoidable steps over repairing's, target 0.65 (as if rehearsals explored); returns right 95%; found 90%")
    rooms = load("rooms")
    for scenario in ("walls", "doors", "goal", "reopen", "slip"):
        plain, union, runs = (
            [play(rooms, trial) for trial in plan(rooms, seeds, [scenario], [agent], options=options)]
            for agent in ("repairing", "union", "verdicts_actions")
        )
        spent = [
            sum(row["avoidable_steps"] for run in each for row in run.episodes if row["segment"])
            for each in (runs, plain, union)
        ]
        found = [answer for run in runs for answer in answers(run)]
        named = {
            verdict.value: f"{sum(right)}/{len(right)}"
            for verdict in sorted({answer.switch.verdict for answer in found})
            if (right := [answer.right for answer in found if answer.switch.verdict == verdict])
        }
        print(
            f"  {scenario:7}{spent[0] / spent[1]:.2f} ({(spent[0] + sum(map(spared, runs))) / spent[1]:.2f})"
            f"  over union's {spent[0] / spent[2]:.2f}  right {named}"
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
            schedule = [(before, 3000 if name.startswith("Taxi") else 600), (after, 40)]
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
            f" found {len(delays)}/{learned}, median delay {median(delays or [np.nan]):.0f}"
        )


def score_returns(events, starts, steps):
    """Two worlds take turns. A return is named if its stay switches to the context that ended its first visit."""
    held = [next((event.context for event in reversed(events) if event.at <= stop), 0) for stop in [*starts[1:], steps]]
    alarms = Counter(bisect_left(starts, chain[0].at) - 1 for chain in chains(events))
    return Counter(
        returns=len(starts) - 2,
        named=sum(held[stay] == held[stay % 2] != held[stay - 1] for stay in range(2, len(starts))),
        false_alarms=alarms.total() - len(alarms.keys() - {0}),
        steps=steps,
    )


def score_run(events, schedule, columns, starts):
    steps, needed = len(columns["actions"]), sum(shortest_way(world) * episodes for world, episodes in schedule[2:])
    return score_returns(events, starts, steps) + Counter(waste=steps - starts[2] - needed)


def returns(seeds=SEEDS[:3]):
    print(f"Two worlds in turn, {STAYS} stays of {STAY_EPISODES} episodes. Waste is on returns, over one table's")
    pairs = worlds()
    by_kind, by_maze = ({name: (Counter(), Counter()) for name in names} for names in (KINDS, MAZES))
    for (kind, habits), name, seed in product(KINDS.items(), MAZES, seeds):
        schedule = [(pairs[name][stay % 2], STAY_EPISODES) for stay in range(STAYS)]
        columns, starts = q_learning(schedule, habits, seed)
        overheard = score_run(Detector().update_many(**columns).events, schedule, columns, starts)
        rng = random.Random(seed)
        learner = QLearner(schedule[0][0], habits, rng)
        memory = ContextMemory(learner, detector=Detector(), send="actions", check_every=16)
        columns, starts = live(memory, schedule, rng)
        steered = score_run(memory.events, schedule, columns, starts)
        for totals in (by_kind[kind], by_maze[name]):
            totals[0].update(overheard)
            totals[1].update(steered)
    line = "named {0[named]:2}/{0[returns]}, false alarms {0[false_alarms]:2} in {0[steps]:9,} steps".format
    for name, (overheard, steered) in (by_kind | by_maze).items():
        waste = steered["waste"] / overheard["waste"]
        print(f"  {name:17} overheard: {line(overheard)}; in a memory: {line(steered)}, waste {waste:.2f}")


def sessions(seed, change=3000, shortest=10, longest=60):
    """Two first-order sources in turn, cut into sessions at random."""
    rng = np.random.default_rng(seed)
    first = np.array([rng.permutation([0.55, 0.25, 0.12, 0.08]) for _ in range(4)])
    tables, symbols = [table.cumsum(axis=1)[:, :3].tolist() for table in (first, np.roll(first, 1, axis=1))], [0]
    for step, draw in enumerate(rng.random(2 * change - 1).tolist(), 1):
        symbols.append(sum(draw > edge for edge in tables[step >= change][symbols[-1]]))
    ends = rng.integers(shortest, longest + 1, size=2 * change).cumsum()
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


PARTS = {"rooms": probing, "changes": plain_learners, "returns": returns, "sessions": markov_sessions, "speed": speed}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="all, if none is named")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"no part is called {', '.join(sorted(unknown))}; there are {', '.join(PARTS)}")
    for part in parts:
        PARTS[part]()


if __name__ == "__main__":
    main()
