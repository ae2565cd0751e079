"""Finds doorways in a graph of states, by betweenness centrality (Freeman, 1977)."""

from collections.abc import Collection
from statistics import median
from typing import TypeAlias

import networkx as nx

Graph: TypeAlias = "nx.Graph[int]"

_SOURCES = 12
_REACH = 2


def find_subgoals(graph: Graph, explored: set[int], known: Collection[int] = ()) -> set[int]:
    """The narrow places whose betweenness stands out from that of their surroundings.

    The highest scores alone would miss most doors, which lie off the main routes, and the peaks lie beside the doors.
    Only `explored` states count, as an untried move looks like a wall. The scores come from a sample of sources, so
    a subgoal that is already `known` stays one while it is narrow.
    """
    narrows = {state: sides for state in graph if state in explored and (sides := _sides(graph, state))}
    found = narrows.keys() & known
    if len(found) < len(narrows):
        sources, seed = min(_SOURCES, len(graph)), graph.number_of_edges()
        scores = nx.betweenness_centrality(graph, k=sources, normalized=False, seed=seed)
        found |= {state for state, sides in narrows.items() if scores[state] >= median(scores[each] for each in sides)}
    # A corridor is one doorway.
    return {min(corridor) for corridor in nx.connected_components(graph.subgraph(found))}


def _sides(graph: Graph, state: int) -> set[int]:
    """The states near a narrow place, which parts them into two rooms. Empty for any other place."""
    if len(graph[state]) != 2:
        return set()
    one, other = ({side} for side in graph[state])
    for _ in range(_REACH):
        one, other = (near.union(*(graph[each] for each in near)) - {state} for near in (one, other))
    return one | other if one.isdisjoint(other) and min(len(one), len(other)) > _REACH else set()
