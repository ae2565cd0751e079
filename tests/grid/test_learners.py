from itertools import product

import gymnasium as gym
import numpy as np
import pytest

from scd.errors import InvalidInput
from scd.steps import Batch
from scd_client.grid.ball import BallWorld
from scd_client.grid.floor_plans import moved_goals
from scd_client.grid.hierarchy import Hierarchical, HierarchicalQ
from scd_client.grid.learners import PrioritizedSweeping, QLearning, Recovery
from scd_client.grid.maps import RIGHT, GridMap, GridWorld
from scd_client.grid.rlcd import RLCD
from scd_client.learners.tape import Tape, transitions
from tests.grid import naive
from tests.grid.support import play, rooms, seeded, two_doors

LEARNERS = [QLearning, HierarchicalQ, PrioritizedSweeping, Hierarchical]


def trained(grid, kind=PrioritizedSweeping, episodes=12, slip=0.0, **settings):
    learner, world = kind(grid.walls.size, 4, **settings), seeded(GridWorld(grid, slip=slip))
    play(learner, world, episodes)
    return learner, world


def greedy_steps(learner, grid):
    world = GridWorld(grid, time_limit=200)
    tape = Tape(world.reset(seed=0)[0], world.action_space)
    tape.play(world, 200, learner.greedy)
    return tape.size


@pytest.mark.parametrize("kind", LEARNERS)
def test_each_learner_finds_the_shortest_way(kind):
    grid = rooms(0, size=11).grid
    learner, _ = trained(grid, kind, episodes=300 if issubclass(kind, QLearning) else 12)
    assert greedy_steps(learner, grid) == grid.distance


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_compiled_batch_equals_single_steps_through_gymnasium(kind):
    def actions(wrap):
        learner, world = kind(121, 4, decay=0.9, seed=3), seeded(GridWorld(rooms(0, size=11).grid, slip=0.1))
        return [batch.actions.tolist() for batch in play(learner, wrap(world), 8)], learner.epsilon

    assert actions(lambda world: world) == actions(gym.Wrapper)


def test_q_learning_matches_its_plain_form():
    learner = QLearning(35, 4, alpha=0.5, gamma=0.9)
    batches = play(learner, seeded(GridWorld(two_doors(), slip=0.2)), 10)
    steps = [step for batch in batches for step in transitions(batch)]
    assert learner.moves["value"] == pytest.approx(naive.q_values(steps, 35, 4, 0.5, 0.9))


@pytest.mark.parametrize("kind", [PrioritizedSweeping, Hierarchical])
@pytest.mark.parametrize("recovery", Recovery)
@pytest.mark.parametrize("goal_only", [False, True])
def test_swept_values_equal_value_iteration_through_changes(kind, recovery, goal_only):
    learner, world = kind(169, 4, recovery=recovery), seeded(GridWorld(rooms(0, size=13).grid, goal_only=goal_only))
    play(learner, world, 5)
    for seed in range(1, 5):
        world.change(moved_goals(rooms(seed, size=13, door_width=seed % 2 + 1).grid, 1, np.random.default_rng(seed))[0])
        for _ in range(4):
            play(learner, world, 1)
            learner.knowledge.mind["unsettled"] = True
            assert [learner.value(state) for state in range(169)] == pytest.approx(naive.values(learner), abs=1e-6)


def test_the_search_is_the_same_whether_steps_cost_or_the_goal_pays():
    grid = rooms(0).grid

    def actions(goal_only):
        learner, world = PrioritizedSweeping(441, 4), seeded(GridWorld(grid, goal_only=goal_only))
        steps = play(learner, world, 5)
        for moved in moved_goals(grid, 12, np.random.default_rng(0)):
            world.change(moved)
            steps += play(learner, world, 2)
        return sum(map(len, steps))

    assert actions(goal_only=True) == pytest.approx(actions(goal_only=False), rel=0.35)


def test_a_batch_ends_on_a_surprise():
    learner, world = trained(two_doors(), episodes=30, epsilon=0)
    world.change(two_doors(closed=True))
    tape = Tape(world.reset()[0], world.action_space)
    learner.advance(world, tape, 100)
    assert (learner.surprised, tape.state, tape.actions[tape.size - 1]) == (True, 9, RIGHT)


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_copy_shares_nothing_and_following_teaches_nothing(kind):
    learner, world = trained(two_doors(), kind, episodes=60)
    before = [learner.value(state) for state in range(35)]
    world.change(two_doors(closed=True))
    twin = learner.copy()
    play(twin, world, 60)
    assert greedy_steps(learner, world.grid) == 200
    assert greedy_steps(twin, world.grid) == world.grid.distance
    assert [learner.value(state) for state in range(35)] == before


def test_replaying_steps_gives_the_model_that_taking_them_gave():
    learner, other = PrioritizedSweeping(121, 4), PrioritizedSweeping(121, 4)
    for batch in play(learner, seeded(GridWorld(rooms(0, size=11).grid)), 8):
        other.replay(batch)
    assert other.route(0) == learner.route(0) != []


def test_steps_outside_the_table_are_refused():
    learner = PrioritizedSweeping(4, 2)
    with pytest.raises(InvalidInput, match="state: must be from 0 to 3"):
        learner.learn(0, 0, -1, 4, False, False)
    with pytest.raises(InvalidInput, match="actions: must be from 0 to 1"):
        learner.replay(Batch.parse({"states": [0], "actions": [-1], "next_states": [1], "rewards": [0]}))


def test_repairing_gets_out_from_behind_remembered_walls_and_union_remembers_old_doors():
    steps = dict.fromkeys(Recovery, 0)
    for recovery, seed in product(Recovery, range(6)):
        first = rooms(seed)
        learner, world = trained(first.grid, recovery=recovery)
        for plan in (first.with_other_doors(np.random.default_rng(99)), first) * 3:
            world.change(plan.grid)
            steps[recovery] += sum(map(len, play(learner, world, 10)))
    assert steps[Recovery.REPAIRING] < steps[Recovery.PLAIN] / 2
    assert steps[Recovery.UNION] < 0.8 * steps[Recovery.REPAIRING]


def test_slips_do_not_rewrite_the_model():
    grid = rooms(0).grid
    learner, _ = trained(grid, episodes=40, slip=0.1)
    believed = ~learner.moves["doubted"]
    assert believed.sum() > 1000
    assert (learner.moves["target"] == grid.dynamics.successors)[believed].mean() > 0.99


def test_forgetting_a_door_finds_where_it_moved_along_its_wall():
    before = GridMap.parse("...#...\nS.....G\n...#...\n...#...\n...#...\n.......")
    after = GridMap.parse(".......\nS..#..G\n...#...\n...#...\n...#...\n.......")
    learner, world = trained(before, episodes=60, epsilon=0.5, recovery=Recovery.REPAIRING)
    learner.epsilon = 0
    told = learner.copy()
    told.forget([{"state": 9, "action": RIGHT}, {"step": 3}])
    world.change(after)
    play(learner, world, 3)
    play(told, world, 3)
    assert greedy_steps(told, after) == after.distance < greedy_steps(learner, after)


def test_union_looks_along_the_wall_by_itself():
    before = GridMap.parse("...#...\nS.....G\n...#...\n...#...\n...#...\n.......")
    after = GridMap.parse(".......\nS..#..G\n...#...\n...#...\n...#...\n.......")
    learner, world = trained(before, episodes=60, epsilon=0.5)
    learner.epsilon = 0
    world.change(after)
    play(learner, world, 3)
    assert greedy_steps(learner, after) == after.distance


def test_old_walls_are_tried_only_while_the_way_has_a_detour():
    both, lower, neither = (
        GridMap.parse(f"S..{top}...\n...#...\n...{bottom}..G\n...#...\n.......") for top, bottom in ("..", "#.", "##")
    )
    learner, world = trained(both, episodes=60, epsilon=0.5)
    heir = learner.successor([learner])
    heir.epsilon = 0
    for grid, is_searched in ((lower, False), (neither, True)):
        world.change(grid)
        steps = [step for batch in play(heir, world, 3) for step in transitions(batch)]
        assert (sum(step.state == step.next_state for step in steps) > 10) == is_searched
        assert greedy_steps(heir, grid) == grid.distance


@pytest.mark.parametrize("retrying", [False, True])
def test_a_door_that_reopens_off_the_route_is_found_by_trying_it(retrying):
    learner, world = trained(two_doors(), episodes=30, epsilon=0, retrying=retrying)
    for closed in (True, False):
        world.change(two_doors(closed))
        play(learner, world, 30)
    assert greedy_steps(learner, world.grid) == (7 if retrying else 13)


def test_the_search_stops_once_as_many_goals_are_found_as_went_missing():
    def doubted_after_one_episode(before, after):
        learner, world = trained(GridMap.parse(before), episodes=30, epsilon=0.5)
        learner.epsilon = 0
        world.change(GridMap.parse(after))
        play(learner, world, 1)
        return learner.knowledge.places["doubted"].any()

    assert not doubted_after_one_episode("G.....S......\n.............", "......S......\n..........G..")
    assert doubted_after_one_episode("G.....S......\nG............", "......S....G.\n...........G.")


def test_a_new_context_that_inherits_learns_sooner_than_from_scratch():
    learner, world = trained(rooms(0).grid)
    world.change(rooms(1).grid)
    heir, blank = learner.successor([learner]), PrioritizedSweeping(441, 4)
    assert sum(map(len, play(heir, world, 10))) < 0.7 * sum(map(len, play(blank, world, 10)))
    assert greedy_steps(heir, world.grid) == world.grid.distance
    assert PrioritizedSweeping(441, 4, inherit=False).successor([]) is None


@pytest.mark.parametrize("omega", [0.0, 0.05])
def test_rlcd_matches_its_plain_form(omega):
    learner, world, batches = QLearning(25, 5), seeded(BallWorld(5, slip=0.05, goal_only=True)), []
    for direction in (0, 1, 2, 0, 1):
        world.change(direction)
        batches += play(learner, world, 60)
    source = RLCD(25, 5, omega=omega)
    memory = source.memory_for(learner)
    for batch in batches:
        memory.note(batch)
        source.hear(memory, batch)
    actives, traces = naive.rlcd([step for batch in batches for step in transitions(batch)], 25, omega=omega)
    switches = [(step, now) for step, now in enumerate(actives) if step and now != actives[step - 1]]
    assert switches
    assert [(event.at, event.context) for event in memory.events] == switches
    assert source.traces[: len(traces)] == pytest.approx(traces)


def test_a_missing_goal_is_sought_first_where_another_context_has_its_own():
    grid = rooms(0).grid
    (moved,) = moved_goals(grid, 1, np.random.default_rng(0))
    learner, world = trained(grid, epsilon=0)
    learner.note_goals([learner, trained(moved)[0]])
    world.change(moved)
    assert len(play(learner, world, 1)[0]) < grid.distance + moved.dynamics.distances[grid.goals[0]] + 10
