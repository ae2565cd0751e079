"""What a planning learner knows: a model of the world, the values that follow from it, and its options.

Each state has a row of links. The first are its moves, and the rest are the options that can start there. A link
predicts one successor, as Algorithm 1's Model(s, a) does. Rewards and endings belong to the state entered.
"""

from typing import NamedTuple

import numpy as np

from scd.jit import inlined, lean
from scd_client.grid.kernels import Records, record

NONE = -1

LINK = record(
    value="f8",  # Q(s, a)
    reward="f8",  # discounted, over all but the last of the link's k steps
    discount="f8",  # gamma^(k - 1)
    target="i4",
    sibling="i4",  # the next link into the same target
    action="i2",  # the link's first move
    doubted="?",  # untried, or to be tried again
)
MOVE = record(
    seen_at="i8",
    held_at="i8",  # when it last went as the link says
    last="i4",  # the latest outcome,
    streak="i4",  # and how often it has come in a row
    worked="i4",  # the latest target other than staying put
)
PLACE = record(
    value="f8",  # max_a Q(s, a), as last passed on to the links that lead here
    reward="f8",
    seen_at="i8",
    first_link="i4",  # of those that lead here
    reach="i4",  # the number of states in which the option to here can start
    position="i4",  # in the queue
    ends="?",
    ever_ended="?",
    rumoured="?",  # ends episodes in another context
    doubted="?",  # may end the episode by now
    subgoal="?",
    outdated="?",  # the option that leads here must be learned again
)
ENTRY = record(priority="f8", state="i4", listed="i4")  # `listed` is room for a search's list of states
MIND = record(
    gamma="f8",
    worst_reward="f8",
    goal_reward="f8",  # the latest reward that came with an ending
    budget="i8",
    recovery="i8",
    clock="i8",
    episode_began="i8",
    surprised_at="i8",
    rerouted_at="i8",  # when a move last got another target than it had
    changed_at="i8",  # the first surprise of the latest change
    repeats="i8",  # of a move within an episode,
    disagreements="i8",  # and those with another outcome
    queued="i8",
    backups="i8",
    misled="i8",  # steps, since the model last changed, into a state that was worth less than promised
    revisions="i8",  # of the moves' targets
    options_learned="i8",
    pursued="i8",  # the subgoal of the running option
    heading="i8",  # its latest move,
    stride="i8",  # and how many more steps to go on that way
    calm="?",  # the last episode held no surprise
    noisy="?",
    stale="?",  # the values must be worked out afresh
)


class Model(NamedTuple):
    links: Records  # (states * width,) of LINK
    moves: Records  # (states, actions) of MOVE
    places: Records  # (states,) of PLACE
    queue: Records  # (states,) of ENTRY
    mind: Records  # (1,) of MIND


def blank_model(states: int, actions: int, options: int) -> Model:
    """Every move is untried, and so worth 0. `options` is how many can start in one state."""
    links = np.zeros((states, actions + options), LINK)
    links["target"], links["discount"] = NONE, 1
    links["doubted"][:, :actions], links["action"][:, :actions] = True, range(actions)
    links["value"][:, actions:] = -np.inf
    moves, places, mind = np.zeros((states, actions), MOVE), np.zeros(states, PLACE), np.zeros(1, MIND)
    moves["last"] = moves["worked"] = places["first_link"] = places["position"] = mind["pursued"] = NONE
    return Model(links.ravel(), moves, places, np.zeros(states, ENTRY), mind)


@inlined
def width(model: Model) -> int:
    return len(model.links) // len(model.places)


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
