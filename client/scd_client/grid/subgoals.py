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
    scores = nx.betweenness_centrality(
        graph, k=min(_SOURCES, len(graph)), normalized=False, seed=graph.number_of_edges()
    )
    found = set()
    for state in graph:
        if len(graph[state]) == 2 and state in explored:
            rest = nx.restricted_view(graph, [state], [])
            one, other = (set(nx.single_source_shortest_path_length(rest, side, _REACH)) for side in graph[state])
            parts_rooms = one.isdisjoint(other) and min(len(one), len(other)) > _REACH
            if parts_rooms and (state in known or scores[state] >= median(scores[each] for each in one | other)):
                found.add(state)
    # A corridor is one doorway.
    return {min(corridor) for corridor in nx.connected_components(graph.subgraph(found))}
