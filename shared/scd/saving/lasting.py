"""The record of a stream, which every later release reads. It holds what it takes to know each context again.

| name | |
|---|---|
| `layout`, `steps`, `events`, `curve` | as the detector gives them |
| `symbols` | by code |
| `contexts` | the most recently active last. Each has its `id`, and its sample as arrays of `rows` |
| `counts` | what the samples do not show: see `scd.models.tables.counts`. A series has its `diary` here |

A row holds its step's number, its flags, a score, and then each of the layout's columns: a symbol as its code, a vector
as its numbers, with NaN for a gap. A series' row then has the time on the sender's clock, unless it ends before that.
Whatever follows is one version's notes.
"""

from copy import copy, deepcopy
from dataclasses import asdict, replace

from scd.judge.contexts import Contexts
from scd.models.base import State
from scd.steps.layout import Layout
from scd.stream import Stream


def record_of(stream: Stream) -> State:
    contexts = _caught_up(stream.contexts)
    return {
        "layout": asdict(stream.encoder.layout),
        "steps": stream.log.now,
        "events": [event.to_dict() for event in stream.judge.events],
        "curve": stream.curve.__getstate__(),
        "symbols": stream.encoder.vocabulary.symbols,
        "contexts": [{"id": context, "rows": past.sample.pieces()} for context, past in contexts.stored.items()],
        "counts": stream.model.counts(),
    }


def _caught_up(contexts: Contexts) -> Contexts:
    """A copy. What a sample holds depends on when it was given its steps, and saving must change no later event."""
    contexts, past = copy(contexts), contexts.stored[contexts.active]
    shared = {id(piece): piece for piece in past.sample.pieces()}
    contexts.stored = contexts.stored | {contexts.active: replace(past, sample=deepcopy(past.sample, shared))}
    contexts.catch_up()
    return contexts


def layout_of(record: State) -> Layout:
    return Layout(**record["layout"])
