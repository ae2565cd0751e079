"""Discrete streams with known changes. Each scenario takes a random generator and a plan.

A plan has a letter for each segment. A small letter is its capital with a few cells changed.
"""

from bisect import bisect
from dataclasses import dataclass, field
from functools import partial

import gymnasium as gym
import numpy as np

RETURNS = "ABACBA"
PARTS = "ABaAbB"


@dataclass
class Labelled:
    columns: dict
    starts: list
    plan: str | list
    regions: dict = field(default_factory=dict)
    """For each small letter, the cells that differ from its capital, as they are written in a region."""
    cells: list | None = None
    outcomes: list | None = None
    chances: dict | None = None
    """For each context, {cell: {outcome: probability}}. Peers and the limit are given these; SCD is not."""

    def __len__(self):
        return len(self.columns["actions"])


def _starts(rng, plan, length):
    edges = np.cumsum(rng.uniform(0.75, 1.25, len(plan)) * length).astype(int).tolist()
    return [0, *edges[:-1]], edges[-1]


def _contexts(rng, plan, cells, draw_row, changed):
    chances, regions = {}, {}
    for name in sorted(set(plan)):
        if name.islower():
            regions[name] = [cells[index] for index in rng.choice(len(cells), changed, replace=False)]
            base = chances[name.upper()]
            chances[name] = base | {cell: _unlike(base[cell], draw_row) for cell in regions[name]}
        else:
            chances[name] = {cell: draw_row() for cell in cells}
    return chances, regions


def _unlike(row, draw_row):
    while max(other := draw_row(), key=other.get) == max(row, key=row.get):
        pass
    return other


def _walk(rng, plan, length, chances, first, following):
    starts, total = _starts(rng, plan, length)
    cells, outcomes, cell, draws = [], [], first, iter(rng.random(total).tolist())
    for name, start, stop in zip(plan, starts, [*starts[1:], total], strict=True):
        rows = {}
        for _ in range(start, stop):
            if cell not in rows:
                rows[cell] = list(chances[name][cell]), np.cumsum(list(chances[name][cell].values()))[:-1].tolist()
            choices, edges = rows[cell]
            cells.append(cell)
            outcomes.append(choices[bisect(edges, next(draws))])
            cell = following(cell, outcomes[-1])
    return starts, cells, outcomes


def _row(rng, size, shares):
    return dict(zip(rng.choice(size, len(shares), replace=False).tolist(), shares, strict=True))


def symbols(rng, plan=RETURNS, length=4000, *, size=4, order=1, shares=(0.6, 0.2, 0.12, 0.08), changed=1):
    """A Markov chain whose rows put `shares` on symbols drawn at random."""
    cells = list(np.ndindex(*[size] * order))
    chances, regions = _contexts(rng, plan, cells, partial(_row, rng, size, shares), changed)
    starts, cells, outcomes = _walk(rng, plan, length, chances, (0,) * order, lambda cell, new: (*cell, new)[1:])
    regions = {name: [{"after": list(cell)} for cell in cells] for name, cells in regions.items()}
    return Labelled({"actions": np.array(outcomes)}, starts, plan, regions, cells, outcomes, chances)


def coin(rng, plan=RETURNS, length=4000):
    """Two symbols, and no dependency."""
    chances = {name: {(): {0: heads, 1: 1 - heads}} for name, heads in zip("ABC", (0.5, 0.75, 0.25), strict=True)}
    starts, cells, outcomes = _walk(rng, plan, length, chances, (), lambda cell, new: ())
    return Labelled({"actions": np.array(outcomes)}, starts, plan, {}, cells, outcomes, chances)


def route(rng, plan=PARTS, length=4000, *, steps=30, shares=(0.85, 0.05, 0.05, 0.05), changed=3):
    """Episodes of one length, in which each place has its favourite move."""
    chances, regions = _contexts(rng, plan, range(steps), partial(_row, rng, 4, shares), changed)
    starts, cells, outcomes = _walk(rng, plan, length, chances, 0, lambda cell, new: (cell + 1) % steps)
    regions = {name: [{"step": cell} for cell in cells] for name, cells in regions.items()}
    columns = {"actions": np.array(outcomes), "truncated": np.array(cells) == steps - 1}
    return Labelled(columns, starts, plan, regions, cells, outcomes, chances)


def world(rng, plan=PARTS, length=8000, *, states=20, actions=3, shares=(0.75, 0.25), changed=5, noise=None):
    """Transitions under random actions. With `noise`, each move pays its own mean plus Gaussian noise."""
    cells = list(np.ndindex(states, actions))
    chances, regions = _contexts(rng, plan, cells, partial(_row, rng, states, shares), changed)
    moves = iter(rng.integers(actions, size=int(1.25 * length * len(plan)) + 1).tolist())
    starts, cells, outcomes = _walk(rng, plan, length, chances, (0, 0), lambda cell, new: (new, next(moves)))
    regions = {name: [{"state": s, "action": a} for s, a in cells] for name, cells in regions.items()}
    columns = dict(zip(("states", "actions"), np.array(cells).T, strict=True)) | {"next_states": np.array(outcomes)}
    if noise is not None:
        columns["rewards"] = rng.normal(size=states)[outcomes] + noise * rng.normal(size=len(outcomes))
    return Labelled(columns, starts, plan, regions, cells, outcomes, chances)


def pay_cut(rng, plan="ABAB", length=6000):
    """One world whose noisy rewards fall by one and a half deviations, and recover."""
    stream = world(rng, "A", length * len(plan), noise=1.0)
    starts = [len(stream) * index // len(plan) for index in range(len(plan))]
    stream.columns["rewards"] -= 1.5 * np.array([name == "B" for name in plan]).repeat(np.diff([*starts, len(stream)]))
    return Labelled(stream.columns, starts, plan)


def huge_world(rng, plan="ABA", length=2_000_000, *, states=250_000):
    """A million state-action pairs, deterministic, sampled in no order."""
    starts, total = _starts(rng, plan, length)
    here, actions = rng.integers(states, size=total), rng.integers(4, size=total)
    tables = {name: rng.integers(states, size=(states, 4)) for name in sorted(set(plan))}
    spans = zip(plan, starts, [*starts[1:], total], strict=True)
    following = np.concatenate([tables[name][here[start:stop], actions[start:stop]] for name, start, stop in spans])
    return Labelled({"states": here, "actions": actions, "next_states": following}, starts, plan)


def many_contexts(rng, count=100, length=1500):
    names = [f"C{number}" for number in range(count)]
    return symbols(rng, [*names, *rng.permutation(names[:-1]).tolist()], length, size=8, shares=(0.6, 0.25, 0.1, 0.05))


def drift(rng, length=50_000):
    """One chain turning slowly into another: there is no true change point."""
    before, after = (np.array([rng.permutation([0.6, 0.2, 0.12, 0.08]) for _ in range(4)]).cumsum(1) for _ in "AB")
    actions = [0]
    for share, draw in zip(np.linspace(0, 1, length).tolist(), rng.random(length).tolist(), strict=True):
        actions.append(int((draw > (1 - share) * before[actions[-1], :3] + share * after[actions[-1], :3]).sum()))
    return Labelled({"actions": np.array(actions)}, [0], "A")


def toy_text(rng, plan, length, *, name, variants):
    """A Gymnasium environment under a Q-learner. Each context is the environment made with other options."""
    starts, total = _starts(rng, plan, length)
    twins = {context: gym.make(name, **options).unwrapped for context, options in variants.items()}
    env, values, rows = gym.make(name, **variants[plan[0]]), {}, []
    state, _ = env.reset(seed=int(rng.integers(2**31)))
    for step in range(total):
        if step in starts:
            twin = twins[plan[starts.index(step)]]
            vars(env.unwrapped).update({key: getattr(twin, key) for key in ("P", "natural") if hasattr(twin, key)})
        row = values.setdefault(state, np.zeros(env.action_space.n))
        action = int(rng.integers(len(row)) if rng.random() < 0.15 else np.argmax(row + 1e-9 * rng.random(len(row))))
        following, reward, terminated, truncated, _ = env.step(action)
        ahead = 0 if terminated or following not in values else values[following].max()
        row[action] += 0.3 * (reward + 0.95 * ahead - row[action])
        rows.append((state, action, reward, following, terminated, truncated))
        state = env.reset()[0] if terminated or truncated else following
    names = ("states", "actions", "rewards", "next_states", "terminated", "truncated")
    return Labelled(dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)), starts, plan)


def _latest(name):
    return max(known for known in gym.registry if known.startswith(f"{name}-v"))


def _zipf(size):
    shares = 1 / np.arange(1, size + 1)
    return (shares / shares.sum()).tolist()


def _toy(name, plan, length, **variants):
    return partial(toy_text, plan=plan, length=length, name=_latest(name), variants=variants)


AGAINST_PEERS = {
    "two symbols": coin,
    "four symbols": symbols,
    "slight": partial(symbols, length=8000, shares=(0.33, 0.27, 0.22, 0.18)),
    "second order": partial(symbols, order=2, shares=(0.55, 0.15, 0.15, 0.15)),
    "24 symbols": partial(symbols, plan=PARTS, length=6000, size=24, shares=_zipf(24), changed=3),
    "routes": route,
    "transitions": world,
}
AT_THE_EDGES = {
    "5,000 symbols, Zipf": partial(symbols, length=20_000, size=5000, order=0, shares=_zipf(5000)),
    "5,000 symbols, chained": partial(symbols, length=60_000, size=5000, shares=(0.7, 0.2, 0.1)),
    "a million pairs": huge_world,
    "100 contexts": many_contexts,
    "300-step segments": partial(symbols, plan="ABACBCABCA", length=300),
    "noisy rewards": partial(world, noise=0.5),
    "noisy rewards fall": pay_cut,
    "Taxi": _toy("Taxi", "ABAB", 15_000, A={}, B={"is_rainy": True}),
    "CliffWalking": _toy("CliffWalking", "ABAB", 5000, A={}, B={"is_slippery": True}),
    "FrozenLake 8x8": _toy("FrozenLake8x8", "ABAB", 8000, A={"success_rate": 0.9}, B={"success_rate": 0.5}),
    "Blackjack, unchanged": _toy("Blackjack", "A", 50_000, A={}),
}
