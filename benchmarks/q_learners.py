"""Plain tabular learners that know nothing of SCD, and worlds that change under them."""

import copy
import math
import random
from itertools import product
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from scd_client import Learner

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


def shortest_way(world):
    """The fewest steps from a start to an episode's end."""
    steps, reached = 1, set(world.starts)
    while True:
        outcomes = [outcome for state in reached for move in world.outcomes[state].values() for outcome in move]
        if any(done for *_, done in outcomes):
            return steps
        steps, reached = steps + 1, {state for _, state, _, _ in outcomes}


def toy_text(name, limit, **options):
    env = gym.make(name, **options).unwrapped
    return World(env.P, np.flatnonzero(env.initial_state_distrib).tolist(), limit)


def swapped(world):
    """The same world with two actions exchanged."""
    outcomes = {state: moves | {0: moves[1], 1: moves[0]} for state, moves in world.outcomes.items()}
    return world._replace(outcomes=outcomes)


def blocked(world, states):
    """The same world, in which these states cannot be entered."""

    def kept_out(state, chance, after, reward, done):
        return chance, state if after in states and state not in states else after, reward, done

    outcomes = {
        state: {action: [kept_out(state, *outcome) for outcome in move] for action, move in moves.items()}
        for state, moves in world.outcomes.items()
    }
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
        "CliffWalking, cell": (cliff, blocked(cliff, {29})),  # halfway along the cliff's edge
        "Taxi, cell": (taxi, blocked(taxi, range(140, 160))),  # row 1, column 2, with any passenger and destination
    }


class Habits(NamedTuple):
    rate: float = 0.5
    epsilon: float = 0.1
    decay: float = 1.0
    random_ties: bool = True
    temperature: float = 0.0  # above 0, actions are drawn by softmax
    lookahead: int = 1  # the n of n-step returns


HABITS = [
    Habits(rate, epsilon, decay, ties)
    for rate, (epsilon, decay), ties in product((0.1, 0.5), ((0.1, 1.0), (0.2, 1.0), (1.0, 0.99)), (True, False))
]
KINDS = {
    "epsilon-greedy": Habits(),
    "ties by argmax": Habits(random_ties=False),
    "decaying epsilon": Habits(epsilon=1.0, decay=0.99),
    "softmax": Habits(temperature=0.2),
    "3-step": Habits(lookahead=3),
}
DISCOUNT = 0.95


class QLearner(Learner):
    def __init__(self, world, habits, rng):
        self.values = {state: [0.0] * len(moves) for state, moves in world.outcomes.items()}
        self.habits, self.epsilon, self.rng = habits, habits.epsilon, rng
        self.waiting = []  # (state, action, reward), until the return is known

    def act(self, state):
        row, rng = self.values[state], self.rng
        best = max(row)
        if temperature := self.habits.temperature:
            return rng.choices(range(len(row)), [math.exp((value - best) / temperature) for value in row])[0]
        if rng.random() < self.epsilon:
            return rng.randrange(len(row))
        if self.habits.random_ties and row.count(best) > 1:
            return rng.choice([action for action, value in enumerate(row) if value == best])
        return row.index(best)

    def learn(self, state, action, reward, next_state, terminated, truncated):
        self.waiting.append((state, action, reward))
        has_ended = terminated or truncated
        while len(self.waiting) >= (1 if has_ended else self.habits.lookahead):
            target = 0 if terminated else max(self.values[next_state])
            for _, _, earned in reversed(self.waiting):
                target = earned + DISCOUNT * target
            state, action, _ = self.waiting.pop(0)
            self.values[state][action] += self.habits.rate * (target - self.values[state][action])
        if has_ended:
            self.epsilon = max(self.epsilon * self.habits.decay, 0.02)

    def restart(self):
        self.waiting = []

    def copy(self):
        """Copies share the generator, so that they do not repeat each other's exploration."""
        twin = copy.copy(self)
        twin.values, twin.waiting = {state: list(row) for state, row in self.values.items()}, list(self.waiting)
        return twin


def live(agent, schedule, rng):
    """The columns of a run through (world, episodes) pairs, and the step at which each pair begins."""
    steps, starts = [], []
    for world, episodes in schedule:
        starts.append(len(steps))
        for _ in range(episodes):
            state = rng.choice(world.starts)
            for age in range(1, world.limit + 1):
                action = agent.act(state)
                options = world.outcomes[state][action]
                chosen = rng.choices(options, [option[0] for option in options]) if len(options) > 1 else options
                _, next_state, reward, done = chosen[0]
                is_late = age == world.limit and not done
                agent.learn(state, action, reward, next_state, done, is_late)
                steps.append((action, done, is_late))
                if done:
                    break
                state = next_state
    actions, terminated, truncated = np.array(steps).T
    return {"actions": actions, "terminated": terminated > 0, "truncated": truncated > 0}, starts


def q_learning(schedule, habits, seed):
    """As `live`, for a learner with one table."""
    rng = random.Random(seed)
    return live(QLearner(schedule[0][0], habits, rng), schedule, rng)
