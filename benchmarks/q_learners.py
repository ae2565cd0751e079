"""Plain epsilon-greedy Q-learners that know nothing of SCD, and worlds that change under them."""

import random
from itertools import product
from typing import NamedTuple

import gymnasium as gym
import numpy as np

MOVES = ((0, -1), (1, 0), (0, 1), (-1, 0))


class World(NamedTuple):
    outcomes: dict  # as Gymnasium's toy-text `P`: state -> action -> [(chance, next state, reward, terminated)]
    starts: list
    limit: int


def maze(rows, *, step_cost=1.0, slip=0.0, limit=10**9):
    width = len(rows[0])
    cells = "".join(rows)

    def outcome(state, action, chance):
        y, x = state // width + MOVES[action][0], state % width + MOVES[action][1]
        after = y * width + x if 0 <= y < len(rows) and 0 <= x < width and rows[y][x] != "#" else state
        return chance, after, (cells[after] == "G") - step_cost, cells[after] == "G"

    outcomes = {
        state: {
            action: [outcome(state, action, 1 - slip)] + [outcome(state, other, slip / 4) for other in range(4) if slip]
            for action in range(4)
        }
        for state in range(len(cells))
    }
    return World(outcomes, [cells.index("S")], limit)


def toy_text(name, limit, **options):
    env = gym.make(name, **options).unwrapped
    return World(env.P, np.flatnonzero(env.initial_state_distrib).tolist(), limit)


def swapped(world):
    """The same world with two actions exchanged."""
    outcomes = {state: moves | {0: moves[1], 1: moves[0]} for state, moves in world.outcomes.items()}
    return world._replace(outcomes=outcomes)


def lake(*rows):
    return toy_text("FrozenLake-v1", 100, desc=list(rows), is_slippery=False)


LEFT = ["S........", ".........", ".........", ".########", ".........", "........G"]
RIGHT = ["S........", ".........", ".........", "########.", ".........", "G........"]
OPEN = ["S.........", *[".........."] * 8, ".........G"]
MOVED = [*OPEN[:-1], "G........."]


def worlds():
    """Each world before and after its change."""
    cliff, taxi = toy_text("CliffWalking-v1", 10**9), toy_text("Taxi-v4", 200)
    return {
        "wall": (maze(LEFT), maze(RIGHT)),
        "wall, goal reward": (maze(LEFT, step_cost=0, limit=500), maze(RIGHT, step_cost=0, limit=500)),
        "wall, 5% slip": (maze(LEFT, slip=0.05, limit=200), maze(RIGHT, slip=0.05, limit=200)),
        "open room": (maze(OPEN, limit=100), maze(MOVED, limit=100)),
        "FrozenLake": (lake("SFFF", "FHFH", "FFFH", "HFFG"), lake("SFFF", "FHFF", "FFHF", "HFHG")),
        "CliffWalking": (cliff, swapped(cliff)),
        "Taxi": (taxi, swapped(taxi)),
    }


class Habits(NamedTuple):
    rate: float = 0.5
    epsilon: float = 0.1
    decay: float = 1.0
    random_ties: bool = True


HABITS = [
    Habits(rate, epsilon, decay, ties)
    for rate, (epsilon, decay), ties in product((0.1, 0.5), ((0.1, 1.0), (0.2, 1.0), (1.0, 0.99)), (True, False))
]


def q_learning(schedule, habits, seed):
    """The columns of a run through (world, episodes) pairs, and the step at which each pair begins."""
    rng = random.Random(seed)
    first = schedule[0][0].outcomes
    values = {state: [0.0] * len(moves) for state, moves in first.items()}
    epsilon, steps, starts = habits.epsilon, [], []
    for world, episodes in schedule:
        starts.append(len(steps))
        for _ in range(episodes):
            state = rng.choice(world.starts)
            for age in range(1, world.limit + 1):
                row = values[state]
                if rng.random() < epsilon:
                    action = rng.randrange(len(row))
                else:
                    best = max(row)
                    tied = habits.random_ties and row.count(best) > 1
                    action = rng.choice([a for a, v in enumerate(row) if v == best]) if tied else row.index(best)
                options = world.outcomes[state][action]
                chosen = rng.choices(options, [option[0] for option in options]) if len(options) > 1 else options
                _, state, reward, done = chosen[0]
                row[action] += habits.rate * (reward + (0 if done else 0.95 * max(values[state])) - row[action])
                steps.append((action, done, age == world.limit and not done))
                if done:
                    break
            epsilon = max(epsilon * habits.decay, 0.02)
    actions, terminated, truncated = np.array(steps).T
    return {"actions": actions, "terminated": terminated > 0, "truncated": truncated > 0}, starts
