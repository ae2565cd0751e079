import networkx as nx
import numpy as np
import pytest

from scd_client.grid.floor_plans import moved_goals
from scd_client.grid.hierarchy import Hierarchical
from scd_client.grid.learners import PrioritizedSweeping
from scd_client.grid.maps import GridMap, GridWorld
from scd_client.grid.subgoals import find_subgoals
from tests.grid import naive
from tests.grid.support import play, rooms, seeded


def doors(plan):
    return set(plan.doors) - {None}


@pytest.fixture(scope="module")
def plan():
    return rooms(2, size=31, count=4)


@pytest.fixture
def learner(plan):
    learner = Hierarchical(31 * 31, 4)
    play(learner, seeded(GridWorld(plan.grid)), 15)
    return learner


def test_doorways_are_found_from_the_agents_own_experience(plan, learner):
    assert learner.subgoals <= doors(plan)
    assert len(learner.subgoals) >= 0.9 * len(doors(plan))


def test_options_wait_until_the_count_of_subgoals_is_stable(plan):
    learner = Hierarchical(31 * 31, 4)
    play(learner, seeded(GridWorld(plan.grid)), 2)
    assert learner.subgoals == set()


def test_an_open_hall_has_no_subgoal_and_a_corridor_one():
    hall = naive.graph_of(GridMap.parse("S....\n.....\n.....\n....G"))
    corridor = naive.graph_of(GridMap.parse("S..###...\n.........\n...###..G"))
    assert find_subgoals(hall, set(hall)) == set()
    assert find_subgoals(corridor, set(corridor)) == {12}
    assert find_subgoals(nx.Graph(), set()) == set()


def test_each_option_takes_the_shortest_known_way_and_is_discounted_by_its_length(learner):
    learner.value(0)
    links, gamma = learner.knowledge.links.reshape(learner.states, -1), 0.999
    known = nx.DiGraph((state, int(target)) for (state, _), target in np.ndenumerate(learner.moves["target"]))
    known.remove_nodes_from([-1, *np.flatnonzero(learner.knowledge.places["ends"])])
    for subgoal in learner.subgoals:
        others = learner.subgoals - {subgoal}
        within = nx.restricted_view(known, [], list(known.in_edges(others)))
        lengths = nx.single_source_shortest_path_length(within.reverse(copy=False), subgoal)
        options = {state: links[state, 4 + slot] for state, slot in np.argwhere(links["target"][:, 4:] == subgoal)}
        assert options.keys() == lengths.keys() - {subgoal}
        for state, option in options.items():
            k = lengths[state]
            assert lengths[links[state, option["action"]]["target"]] == k - 1
            assert option["value"] == pytest.approx(-(1 - gamma**k) / (1 - gamma) + gamma**k * learner.value(subgoal))


def test_a_closed_door_stops_being_a_subgoal_and_only_nearby_options_are_learned_again(plan, learner):
    altered = plan.with_door_closed(np.random.default_rng(0))
    (closed,) = doors(plan) - doors(altered)
    learner.value(0)
    twin, world = learner.copy(), seeded(GridWorld(altered.grid))
    twin.forget(plan.grid.differences(altered.grid))
    play(twin, world, 8)
    twin.value(0)
    assert closed in learner.subgoals - twin.subgoals
    assert len(twin.route(0)) == altered.grid.distance

    # The options of another room stay as they are, so a mark on them survives.
    marked = learner.copy()
    links = marked.knowledge.links.reshape(learner.states, -1)[:, 4:]
    links["reward"] -= 0.5
    before = links["reward"].copy()
    state, action = next(cell.values() for cell in plan.grid.differences(altered.grid))
    marked.learn(state, action, -1, state, False, False)
    marked.value(0)
    relearned = set(links["target"][links["reward"] != before].tolist()) - {-1}
    room = naive.graph_of(plan.grid)
    room.remove_nodes_from(learner.subgoals)
    beside = nx.node_boundary(naive.graph_of(plan.grid), nx.node_connected_component(room, state))
    assert set() < relearned <= beside
    assert marked.options_learned - learner.options_learned == len(beside) < len(learner.subgoals) / 2


def test_options_belong_to_their_context(learner):
    assert learner.successor([learner]).subgoals == set() != learner.subgoals


def test_options_shorten_the_search_for_a_goal_that_has_moved(plan):
    goals = moved_goals(plan.grid, 40, np.random.default_rng(0), far=False)

    def steps(kind):
        learner, world = kind(31 * 31, 4), seeded(GridWorld(plan.grid, goal_only=True, time_limit=10**6))
        play(learner, world, 4)
        total = 0
        for grid in goals:
            world.change(grid)
            total += len(play(learner, world, 1)[0])
        return total

    assert steps(Hierarchical) < 0.5 * steps(PrioritizedSweeping)
