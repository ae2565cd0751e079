"""Betweenness centrality, by Brandes' algorithm (2001)."""

import numpy as np

from scd.jit import lean
from scd_client.grid.kernels import Floats, Ints, Records, record

_NODE = record(distance="i8", paths="f8", dependency="f8", listed="i8")


def betweenness(targets: Ints, sources: Ints) -> Floats:
    """For each state, how many of the shortest ways from `sources` to all others pass through it."""
    scores = np.zeros(len(targets))
    for source in sources.tolist():
        nodes = np.zeros(len(targets), _NODE)
        _depend(targets, source, nodes)
        scores += nodes["dependency"]
    return scores


@lean
def _depend(targets: Ints, source: int, nodes: Records) -> None:
    """delta(v) = sum over the w that follow v on a shortest way of sigma(v) / sigma(w) (1 + delta(w)), where sigma
    counts those ways. Distances count from 1, and a negative target leads nowhere."""
    nodes[source].distance, nodes[source].paths, nodes[0].listed = 1, 1.0, source
    done, count = 0, 1
    while done < count:
        state, done = nodes[done].listed, done + 1
        for action in range(targets.shape[1]):
            target = targets[state, action]
            if target >= 0 and nodes[target].distance == 0:
                nodes[target].distance, nodes[count].listed, count = nodes[state].distance + 1, target, count + 1
            if target >= 0 and nodes[target].distance == nodes[state].distance + 1:
                nodes[target].paths += nodes[state].paths
    for done in range(count - 1, 0, -1):
        state = nodes[done].listed
        for action in range(targets.shape[1]):
            target = targets[state, action]
            if target >= 0 and nodes[target].distance == nodes[state].distance + 1:
                nodes[state].dependency += nodes[state].paths / nodes[target].paths * (1 + nodes[target].dependency)
