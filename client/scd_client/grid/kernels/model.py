"""What a planning learner knows: a model of the world, the values that follow from it, and its options.

Each state has a row of links. The first are its moves, and the rest are the options that can start there. A link
predicts one successor, as Algorithm 1's Model(s, a) does. Rewards and endings belong to the state entered.

Doorways part the states into rooms. Inside a room, a state's value counts only what can be had without leaving it,
and its options are valued when the agent stands there. A doorway's value counts everything. So news travels through
its own room and from doorway to doorway, and no other room hears of it. Without doorways, all is one room.
"""

from typing import NamedTuple

import numpy as np

from scd.jit import inlined, lean
from scd_client.grid.kernels import Records, record

NONE = -1
MOST_OPTIONS = 12
"""That can start in one state. A doorway between two rooms of four doors needs six, and more while a door is new."""

LINK = record(
    value="f8",  # Q(s, a)
    reward="f8",  # discounted, over all but the last of the link's k steps
    discount="f8",  # gamma^(k - 1)
    target="i8",
    sibling="i8",  # the next link into the same target
    action="i2",  # the link's first move
    doubted="?",  # untried, or to be tried again
)
MOVE = record(
    seen_at="i8",
    held_at="i8",  # when it last went as the link says
    last="i8",  # the latest outcome,
    streak="i8",  # and how often it has come in a row
    worked="i8",  # the latest target other than staying put
    postponed_at="i8",  # a wall that is to be tried again, should the way need a detour before the next change
    failed="?",  # it has been seen to stay put
)
PLACE = record(
    value="f8",  # max_a Q(s, a), as last passed on to the links that lead here
    reward="f8",
    seen_at="i8",
    first_link="i8",  # of the moves that lead here, and of the options from other doorways
    first_option="i8",  # of those that lead here from inside a room
    doorway="i8",  # the first state of the doorway that this one is part of, or NONE
    beside="i8",  # the next state of that doorway, in a ring
    position="i8",  # in the queue
    backward="i8",  # room for a search: the actions that would undo a step of the way here, as bits
    ends="?",
    rumoured="?",  # has ended episodes before, or does so in another context
    doubted="?",  # may end the episode by now
    outdated="?",  # the option that leads here must be learned again
)
ENTRY = record(priority="f8", state="i8", listed="i8")  # `listed` is room for a search's list of states
MIND = record(
    gamma="f8",
    worst_reward="f8",
    best_reward="f8",
    hope="f8",  # what a doubted link is worth
    budget="f8",
    recovery="i8",
    clock="i8",
    episode_began="i8",
    start="i8",  # the latest episode's first state
    corrected_at="i8",  # when a step last went against what had been learned
    changed_at="i8",  # the first surprise of the latest change
    endings="i8",  # states that end episodes,
    most_endings="i8",  # and the most that did at one time
    repeats="i8",  # of a move within an episode,
    disagreements="i8",  # and those with another outcome
    queued="i8",
    dropped="i8",  # states, listed in the queue while values are settled
    backups="i8",
    misled="i8",  # steps, since the model last changed, into a state that was worth less than promised
    revisions="i8",  # of the moves' targets
    paced="i8",  # how many there were when the search among walls was last paced
    paced_at="i8",
    options_learned="i8",
    noisy="?",
    outdated="?",  # some option is
    unsettled="?",  # the queue must be emptied before the next step
    stale="?",  # the values must be worked out afresh
)


class Model(NamedTuple):
    links: Records  # (states * width,) of LINK
    moves: Records  # (states, actions) of MOVE
    places: Records  # (states,) of PLACE
    queue: Records  # (states,) of ENTRY
    mind: Records  # (1,) of MIND


def blank_model(states: int, actions: int, options: int) -> Model:
    """Every move is untried. `options` is how many can start in one state."""
    links = np.zeros((states, actions + options), LINK)
    links["target"], links["discount"] = NONE, 1
    links["doubted"][:, :actions], links["action"][:, :actions] = True, range(actions)
    links["value"][:, actions:] = -np.inf
    moves, places, mind = np.zeros((states, actions), MOVE), np.zeros(states, PLACE), np.zeros(1, MIND)
    moves["last"] = moves["worked"] = NONE
    places["first_link"] = places["first_option"] = places["doorway"] = places["position"] = NONE
    places["beside"], mind["hope"], mind["stale"] = range(states), 1, True
    return Model(links.ravel(), moves, places, np.zeros(states, ENTRY), mind)


@inlined
def width(model: Model) -> int:
    return len(model.links) // len(model.places)


@inlined
def in_doorway(model: Model, state: int) -> bool:
    return bool(model.places[state].doorway != NONE)


@lean
def retarget(model: Model, index: int, target: int) -> None:
    """Point a link at `target`, and move it to that state's list of incoming links."""
    link = model.links[index]
    if link.target != NONE:
        old = model.places[link.target]
        if old.first_link == index:
            old.first_link = link.sibling
        else:
            before = old.first_link
            while model.links[before].sibling != index:
                before = model.links[before].sibling
            model.links[before].sibling = link.sibling
    link.target, link.sibling = target, model.places[target].first_link
    model.places[target].first_link = index
