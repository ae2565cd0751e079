import networkx as nx
import numpy as np
import pytest

from scd_client.grid.ball import BallWorld
from scd_client.grid.floor_plans import moved_goals
from scd_client.grid.hierarchy import Hierarchical, HierarchicalQ
from scd_client.grid.kernels.betweenness import betweenness
from scd_client.grid.kernels.model import MOST_OPTIONS
from scd_client.grid.learners import PrioritizedSweeping, QLearning
from scd_client.grid.maps import GridMap, GridWorld
from scd_client.grid.subgoals import find_doorways
from tests.grid import naive
from tests.grid.support import play, rooms, seeded


@pytest.fixture(scope="module")
def plan():
    return rooms(2, size=31, count=4)


def trained(grid, kind=Hierarchical, episodes=15, **settings):
    learner = kind(grid.walls.size, 4, **settings)
    play(learner, seeded(GridWorld(grid)), episodes)
    learner.value(0)
    return learner


def targets_of(grid):
    return np.where(grid.walls.reshape(-1, 1), -1, grid.dynamics.successors)


def test_betweenness_matches_networkx():
    grid = rooms(0, size=11).grid
    graph, scores = naive.graph_of(grid), betweenness(targets_of(grid), np.flatnonzero(~grid.walls))
    expected = nx.betweenness_centrality(graph, normalized=False)
    assert {state: scores[state] / 2 for state in graph} == pytest.approx(expected)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_doorways_are_found_from_the_agents_own_experience(width):
    plan = rooms(2, size=41, count=4, door_width=width)
    subgoals = trained(plan.grid).subgoals
    assert subgoals <= plan.door_cells
    assert len(subgoals) >= 0.9 * len(plan.door_cells)


def test_options_wait_until_the_count_of_subgoals_is_stable(plan):
    assert trained(plan.grid, episodes=2).subgoals == set()


@pytest.mark.parametrize(
    ("text", "doorways"),
    [
        ("S.... ..... ..... ....G", []),
        ("S...... ....... ...#... ....... ......G", []),
        ("S...#.... ......... ......... ......... ......... ....#...G", []),
        ("S...###.... ....###.... ........... ....###...G", [{26}]),
        ("S...###.... ........... ........... ....###...G", [{15, 26}]),
        ("S...... ....... ....... ....... ###.### ###.### ###G###", []),
    ],
    ids=["hall", "pillar", "gap of four", "corridor", "wide corridor", "dead end"],
)
def test_only_a_narrow_way_between_wider_places_is_a_doorway(text, doorways):
    assert list(find_doorways(targets_of(GridMap.parse(text.replace(" ", "\n"))))) == doorways


def test_a_table_that_contradicts_itself_gives_only_doorways_of_adjoining_states():
    one, other, random = *(targets_of(rooms(seed, 15, door_width=2).grid) for seed in (0, 1)), np.random.default_rng(0)
    for _ in range(100):
        mixed = np.where(random.random(one.shape) < 0.2, other, one)
        for doorway in find_doorways(mixed):
            assert min(doorway) >= 0 and max(doorway) - min(doorway) in (len(doorway) - 1, 15 * (len(doorway) - 1))


def test_a_torus_and_an_untried_world_have_no_doorway():
    assert find_doorways(BallWorld(5).dynamics.successors) == find_doorways(np.full((9, 4), -1)) == set()


def test_each_option_takes_the_shortest_known_way_and_is_discounted_by_its_length(plan):
    learner, gamma = trained(plan.grid), 0.999
    links = learner.knowledge.links.reshape(learner.states, -1)
    known = nx.DiGraph((state, int(target)) for (state, _), target in np.ndenumerate(learner.moves["target"]))
    known.remove_nodes_from([-1, *np.flatnonzero(learner.knowledge.places["ends"])])
    assert learner.subgoals
    for subgoal in learner.subgoals:
        others = learner.subgoals - {subgoal}
        within = nx.restricted_view(known, [], list(known.in_edges(others)))
        lengths = nx.single_source_shortest_path_length(within.reverse(copy=False), subgoal)
        options = {state: links[state, 4 + slot] for state, slot in np.argwhere(links["target"][:, 4:] == subgoal)}
        assert options.keys() == lengths.keys() - {subgoal}
        for state, option in options.items():
            k = lengths[state]
            learner.value(state)
            assert lengths[links[state, option["action"]]["target"]] == k - 1
            assert option["value"] == pytest.approx(-(1 - gamma**k) / (1 - gamma) + gamma**k * learner.value(subgoal))


def test_a_closed_door_stops_being_a_subgoal_and_only_nearby_options_are_learned_again(plan):
    altered, learner = plan.with_door_closed(np.random.default_rng(0)), trained(plan.grid)
    (closed,) = plan.door_cells - altered.door_cells
    subgoals, learned = learner.subgoals, learner.options_learned
    state, action = next(cell.values() for cell in plan.grid.differences(altered.grid))
    learner.learn(state, action, -1, state, False, False)
    learner.value(0)
    assert 1 <= learner.options_learned - learned <= 4
    play(learner, seeded(GridWorld(altered.grid)), 8)
    assert closed in subgoals - learner.subgoals
    assert len(learner.route(0)) == altered.grid.distance


def test_a_hall_with_more_doors_than_a_state_has_options_is_still_crossed_by_the_shortest_way():
    cells, doors = "....#" * 40 + "....", "#.###" * 40 + "#.##"
    rows = ["S" + cells[1:], *[cells] * 3, doors, *["." * len(cells)] * 4, doors, *[cells] * 3, cells[:-1] + "G"]
    grid = GridMap.parse("\n".join(rows))
    learner = trained(grid, episodes=25)
    assert len(find_doorways(learner.moves["target"])) > MOST_OPTIONS >= len(learner.subgoals)
    assert len(learner.route(0)) == grid.distance


def test_options_belong_to_their_context(plan):
    learner = trained(plan.grid)
    assert learner.successor([learner]).subgoals == set() != learner.subgoals


def test_a_goal_that_moves_back_touches_few_values():
    grid = rooms(0, size=60, count=5).grid
    maps = [grid, *moved_goals(grid, 2, np.random.default_rng(0))]

    def cost(kind):
        learner, world, costs = kind(3600, 4), seeded(GridWorld(grid)), []
        for each in maps * 3:
            world.change(each)
            before = learner.backups
            costs.append((sum(map(len, play(learner, world, 8))), learner.backups - before))
        return np.sum(costs[3:], axis=0)

    steps, backups = cost(Hierarchical) / cost(PrioritizedSweeping)
    assert steps < 1.2 and backups < 0.3


def test_options_speed_up_q_learning_after_the_goal_has_moved():
    grid = rooms(0, size=40, count=5).grid

    def steps(kind):
        learner, world = kind(1600, 4, starts_over=True), seeded(GridWorld(grid, goal_only=True, time_limit=10**5))
        play(learner, world, 100)
        total = 0
        for moved in moved_goals(grid, 3, np.random.default_rng(0)):
            world.change(moved)
            total += sum(map(len, play(learner, world, 200)))
        return total

    assert steps(HierarchicalQ) < 0.6 * steps(QLearning)
