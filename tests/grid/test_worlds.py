import networkx as nx
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from scd.errors import InvalidInput, LimitExceeded
from scd_client.grid import scenarios
from scd_client.grid.ball import BallWorld
from scd_client.grid.floor_plans import FloorPlan
from scd_client.grid.maps import DOWN, LEFT, RIGHT, UP, GridMap, GridWorld
from scd_client.grid.world import Dynamics
from tests.grid import naive
from tests.grid.support import rooms, seeded, two_doors


@pytest.mark.parametrize("world", [GridWorld(two_doors(), slip=0.1), BallWorld(5)], ids=["rooms", "ball"])
def test_worlds_pass_gymnasiums_checks(world):
    check_env(world, skip_render_check=True)


def test_walls_and_edges_block_and_the_goal_ends_the_episode():
    world = seeded(GridWorld(GridMap.parse("S#G\n..."), render_mode="ansi"))
    steps = [world.step(action)[:4] for action in (UP, RIGHT, DOWN, RIGHT)]
    assert steps == [(state, -1, False, False) for state in (0, 0, 3, 4)]
    assert world.render() == "S#G\n.@."
    world.step(RIGHT)
    assert world.step(UP)[:4] == (2, -1, True, False)


def test_reward_at_the_goal_alone_and_the_time_limit():
    world = seeded(GridWorld(GridMap.parse("SG"), goal_only=True, time_limit=2))
    assert [world.step(LEFT)[1:4] for _ in range(2)] == [(0, False, False), (0, False, True)]
    world.reset()
    assert world.step(RIGHT)[1:4] == (1, True, False)


def test_a_slip_takes_each_other_action_equally_often():
    world, landed = seeded(GridWorld(GridMap.parse("G..\n.S.\n..."), slip=0.3)), []
    for _ in range(4000):
        world.reset()
        landed.append(world.step(UP)[0])
    assert np.bincount(landed)[[1, 3, 5, 7]] / 4000 == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.025)


@pytest.mark.parametrize("action", [-1, 4, 1.5])
def test_an_unknown_action_is_refused(action):
    with pytest.raises(InvalidInput, match="action: must be from 0 to 3"):
        seeded(GridWorld(two_doors())).step(action)


@pytest.mark.parametrize(("successors", "starts"), [([[0, 2], [1, 1]], [0]), ([[0, 1], [1, 1]], [-1]), ([[0, 0]], [0])])
def test_a_table_that_leads_outside_itself_is_refused(successors, starts):
    with pytest.raises(InvalidInput):
        Dynamics(np.array(successors), np.array([False, True]), np.array(starts))


def test_the_ball_keeps_its_distance_from_a_cat_that_runs_with_it():
    world = seeded(BallWorld(7, direction=RIGHT))
    start = world.state
    assert world.step(RIGHT)[0] == start
    world.change(DOWN)
    assert world.step(4)[0] == (start + 7) % 49


def test_an_agent_that_is_walled_in_by_a_change_can_step_out():
    world = seeded(GridWorld(GridMap.parse("S..\n...\n..G")))
    world.step(RIGHT)
    world.change(GridMap.parse("S##\n.##\n..G"))
    assert [world.step(DOWN)[0] for _ in range(2)] == [4, 7]


@pytest.mark.parametrize("seed", range(3))
def test_distances_and_expected_steps_match_their_plain_forms(seed):
    grid = rooms(seed, size=11).grid
    distances = nx.single_source_shortest_path_length(naive.graph_of(grid), grid.goals[0])
    assert {state: grid.dynamics.distances[state] for state in distances} == distances
    assert grid.dynamics.expected_steps(0, 0.2) == pytest.approx(naive.expected_steps(grid.dynamics, 0.2), abs=1e-3)


def test_a_best_policy_has_no_avoidable_steps_even_if_the_world_changes_on_the_way():
    world = seeded(GridWorld(two_doors(), epsilon=0))
    steps, ended = [], False
    while not ended:
        if len(steps) == 2:
            world.change(two_doors(closed=True))
        ahead = world.dynamics.distances[world.dynamics.successors[world.state]]
        steps.append(world.step(ahead.argmin()))
        ended = steps[-1][2]
    assert len(steps) > two_doors().distance
    assert world.outcome(steps) == {"avoidable_steps": 0}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("S..\n..\n..G", "line 2: has 2 cells, but line 1 has 3"),
        ("\n\nS..\n\n..G", "line 4: has 0 cells, but line 3 has 3"),
        ("...\n..G\n", r"line 2: the map ends without a start \(S\)"),
        ("S..\n...", r"line 2: the map ends without a goal \(G\)"),
        ("S.#\n.##\n.#G", "line 3: no goal can be reached from the start on line 1"),
        ("S..\n.S.\n..G", "line 2: has a second start; the first is on line 1"),
        ("S..\n.x.\n..G", "line 2: cell 2 is 'x'"),
        (" \n", "line 1: the map is empty"),
    ],
)
def test_a_bad_map_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InvalidInput, match=f"bad.txt, {message}"):
        GridMap.read(tmp_path / "bad.txt")


def test_a_map_reads_the_same_as_windows_saves_it(tmp_path):
    (tmp_path / "map.txt").write_bytes(b"\xef\xbb\xbf\r\n  S.# \r\n  ..G\t\r\n\r\n")
    assert str(GridMap.read(tmp_path / "map.txt")) == "S.#\n..G"


def test_missing_and_oversized_maps_are_refused(tmp_path):
    with pytest.raises(InvalidInput, match="No such file"):
        GridMap.read(tmp_path / "none.txt")
    with pytest.raises(LimitExceeded, match="at most 4,000,000 cells"):
        GridMap.parse("S" + "." * 4_000_000 + "G")
    with pytest.raises(InvalidInput, match="3 rooms a side need 11 cells"):
        rooms(0, size=10)


@pytest.mark.parametrize(("height", "width", "count"), [(3, 3, 1), (7, 7, 2), (11, 40, 3), (64, 37, 6)])
def test_generated_rooms_are_all_connected(height, width, count):
    for seed in range(5):
        plan = FloorPlan.generate(height, width, count, np.random.default_rng(seed))
        graph = naive.graph_of(plan.grid)
        assert plan.grid.walls.shape == (height, width)
        assert nx.is_connected(graph)
        graph.remove_nodes_from(plan.doors)
        assert nx.number_connected_components(graph) == count**2


@pytest.mark.parametrize("scenario", ["walls", "doors", "goal", "reopen"])
@pytest.mark.parametrize("count", [2, 3])
def test_each_scheduled_change_alters_the_world_and_a_partial_one_only_its_region(scenario, count):
    segments = scenarios.generated(scenario, 21, count, 5, np.random.default_rng(1))
    maps = {segment.context: segment.setting for segment in segments}
    assert len(segments) == 10
    assert len({str(grid) for grid in maps.values()}) == len(maps)
    assert all(grid.distance < np.inf for grid in maps.values())
    altered = segments[-1]
    assert altered.base == 0
    assert 2 <= len(altered.region) <= 4
    assert 1 <= (altered.setting.walls != maps[0].walls).sum() <= 2
