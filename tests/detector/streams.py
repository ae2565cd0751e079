"""One short stream of every kind, each with a change and a return."""

from dataclasses import replace
from functools import cache

import numpy as np

from benchmarks.discrete_scenarios import route, symbols, world


def _renamed(columns, name):
    return {
        key: column if key in ("rewards", "truncated") else [name(x) for x in column] for key, column in columns.items()
    }


def _dynamics(rng):
    states, actions = rng.normal(size=(2400, 2)), rng.uniform(-1, 1, (2400, 1))
    push = np.repeat([1.0, -1.0, 1.0], 800)[:, None]
    following = 0.9 * states + push * actions + 0.05 * rng.normal(size=states.shape)
    return {"states": states, "actions": actions, "next_states": following, "rewards": -(states[:, 0] ** 2)}


def _sensors(rng):
    return {"states": rng.normal(size=(2400, 2)) + np.repeat([0.0, 4.0, 0.0], 800)[:, None]}


def _learner(rng):
    paths = [[0, 0, 1, 1, 0, 2, 1, 1, 0, 0, 1, 2], [3, 3, 1, 3, 2, 2, 1, 3, 3, 1, 2, 2, 3, 1, 1, 2, 3, 3]]
    lost = [4, 5] * 200  # after each change, until it finds the way
    episodes = [episode for which in (0, 1, 0) for episode in [lost + paths[which], *[paths[which]] * 40]]
    ends = [step == len(episode) - 1 for episode in episodes for step in range(len(episode))]
    return {"actions": np.concatenate(episodes), "terminated": np.array(ends)}


_KINDS = {
    "symbols": ({}, lambda rng: symbols(rng, "ABA", 900).columns),
    "second order": ({}, lambda rng: symbols(rng, "ABA", 1200, order=2).columns),
    "words": ({}, lambda rng: _renamed(symbols(rng, "ABA", 900).columns, "word {}".format)),
    "states alone": ({}, lambda rng: {"states": [f"s{x}" for x in symbols(rng, "ABA", 900).columns["actions"]]}),
    "routes": ({}, lambda rng: route(rng, "AaA", 1500).columns),
    "transitions": ({}, lambda rng: world(rng, "AaBA", 1500, states=8, changed=2).columns),
    "tuples": ({}, lambda rng: _renamed(world(rng, "ABA", 900, states=8).columns, lambda x: (int(x) // 3, int(x) % 3))),
    "noisy rewards": ({}, lambda rng: world(rng, "ABA", 1500, states=6, noise=0.5).columns),
    "dynamics": ({}, _dynamics),
    "sensors": ({}, _sensors),
    "slwe": ({"method": "slwe"}, lambda rng: symbols(rng, "ABA", 2500, shares=(0.85, 0.05, 0.05, 0.05)).columns),
    "learner": ({"learner": True}, _learner),
}
KINDS = sorted(_KINDS)
CONTINUOUS = ["dynamics", "sensors"]
DISCRETE = [kind for kind in KINDS if kind not in CONTINUOUS]


@cache
def stream_of(kind):
    """Settings and columns."""
    settings, make = _KINDS[kind]
    return settings, make(np.random.default_rng(1))


def length_of(columns):
    return len(next(iter(columns.values())))


def part(columns, start, stop=None):
    return {name: column[start:stop] for name, column in columns.items()}


def single_steps(columns):
    names = [name.removesuffix("s") for name in columns]
    return (dict(zip(names, row, strict=True)) for row in zip(*columns.values(), strict=True))


def last_words(events):
    """The verdict and context on which each chain of events ends."""
    revised = {event.revises for event in events}
    return [(event.verdict, event.context) for event in events if event.id not in revised]


def without_regions(events):
    return [(replace(event, region=[], effects=[]), len(event.region), len(event.effects)) for event in events]
