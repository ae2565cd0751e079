"""Finds doorways in a graph of states, by betweenness centrality (Freeman, 1977)."""

from typing import TypeAlias

import networkx as nx

Graph: TypeAlias = "nx.Graph[int]"

_SOURCES = 32
_REACH = 4


def find_subgoals(graph: Graph, explored: set[int]) -> set[int]:
    """The narrow places at the peaks of betweenness. Only `explored` states count: a gap in the graph looks like a wall.

    The highest scores alone would miss most doors, which lie off the main routes, and a peak lies beside its door.
    """
    scores = nx.betweenness_centrality(graph, k=min(_SOURCES, len(graph)), normalized=False, seed=0)
    peaks = [state for state in graph if scores[state] >= max(scores[other] for other in graph[state])]
    found = set()
    for peak in peaks:
        around = explored.intersection([peak, *graph[peak]])
        found.update(state for state in around if len(graph[state]) == 2 and _separates(graph, state))
    # A corridor is one doorway.
    return {min(corridor) for corridor in nx.connected_components(graph.subgraph(found))}


def _separates(graph: Graph, state: int) -> bool:
    """Whether there is no short way round `state`, and room on both its sides."""
    without = nx.restricted_view(graph, [state], [])
    one, other = (nx.single_source_shortest_path_length(without, side, _REACH // 2) for side in graph[state])
    return one.keys().isdisjoint(other) and min(len(one), len(other)) > _REACH // 2
