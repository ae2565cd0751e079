"""The priority queue of states: a binary max-heap in which a state stands at most once."""

from scd.jit import inlined
from scd_client.grid.kernels.model import NONE, Model


@inlined
def _put(model: Model, position: int, state: int, priority: float) -> None:
    model.queue[position].state, model.queue[position].priority = state, priority
    model.places[state].position = position


@inlined
def push(model: Model, state: int, priority: float) -> None:
    """Queue a state, or raise its priority."""
    queue, position = model.queue, int(model.places[state].position)
    if position == NONE:
        position = model.mind[0].queued
        model.mind[0].queued += 1
    elif queue[position].priority >= priority:
        return
    while position > 0 and queue[(position - 1) >> 1].priority < priority:
        parent = (position - 1) >> 1
        _put(model, position, queue[parent].state, queue[parent].priority)
        position = parent
    _put(model, position, state, priority)


@inlined
def pop(model: Model) -> int:
    queue, size = model.queue, model.mind[0].queued - 1
    model.mind[0].queued = size
    first, state, priority = int(queue[0].state), queue[size].state, queue[size].priority
    position, child = 0, 1
    while child < size:
        child += child + 1 < size and queue[child + 1].priority > queue[child].priority
        if queue[child].priority <= priority:
            break
        _put(model, position, queue[child].state, queue[child].priority)
        position, child = child, 2 * child + 1
    _put(model, position, state, priority)
    model.places[first].position = NONE
    return first
