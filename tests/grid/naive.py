"""Slow, obvious versions of the kernels."""

from collections import defaultdict

import networkx as nx
import numpy as np


def graph_of(grid):
    height, width = grid.walls.shape
    graph = nx.relabel_nodes(nx.grid_2d_graph(height, width), lambda cell: cell[0] * width + cell[1])
    graph.remove_nodes_from(np.flatnonzero(grid.walls).tolist())
    return graph


def expected_steps(dynamics, epsilon):
    """Solves the linear equations of the epsilon-greedy policy."""
    states, actions = dynamics.successors.shape
    moves = np.zeros((states, states))
    for state in np.flatnonzero(~dynamics.goals):
        successors = dynamics.successors[state]
        np.add.at(moves[state], successors, epsilon / actions)
        moves[state, successors[dynamics.distances[successors].argmin()]] += 1 - epsilon
    return np.linalg.solve(np.eye(states) - moves, ~dynamics.goals)


def values(learner):
    """Value iteration on the single moves of a planning learner's model."""
    moves, places, mind = learner.moves, learner.knowledge.places, learner.knowledge.mind[0]
    current = np.full(learner.states, mind["worst_reward"] / (1 - mind["gamma"]))
    for _ in range(learner.states):
        ahead = np.where(places["ends"], 0, np.where(places["doubted"], mind["hope"], current))
        entering = places["reward"] + mind["gamma"] * ahead
        current = np.where(moves["doubted"], mind["hope"], entering[moves["target"]]).max(axis=1)
    return current


def q_values(steps, states, actions, alpha, gamma):
    q = np.zeros((states, actions))
    for state, action, reward, next_state, terminated, _ in steps:
        q[state, action] += alpha * (reward + (0 if terminated else gamma * q[next_state].max()) - q[state, action])
    return q


def rlcd(steps, states, memory=5, rho=0.1, omega=0.0, least_quality=-0.1):
    """The active model after each step, and the last traces."""

    def blank():
        return defaultdict(lambda: [0, np.zeros(states), 0.0])

    models, traces, actives, active, rewards = [blank()], [0.0], [], 0, set()
    for state, action, reward, next_state, *_ in steps:
        seen = np.arange(states) == next_state
        rewards.add(reward)
        for index, model in enumerate(models):
            visits, chances, mean = model[state, action]
            of_move = 1 - ((seen - chances) ** 2).sum()
            of_reward = 1 - 2 * ((reward - mean) / (max(rewards) - min(rewards) or np.inf)) ** 2
            traces[index] += rho * (visits / memory * (omega * of_reward + (1 - omega) * of_move) - traces[index])
        if max(traces) > traces[active]:
            active = traces.index(max(traces))
        if traces[active] < least_quality:
            active = len(models)
            models.append(blank())
            traces.append(0.0)
        visits, chances, mean = models[active][state, action]
        rate = 1 / (visits + 1)
        models[active][state, action] = [
            min(visits + 1, memory),
            chances + rate * (seen - chances),
            mean + rate * (reward - mean),
        ]
        actives.append(active)
    return actives, traces
