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

from dataclasses import asdict

from scd.models.base import State
from scd.steps.layout import Layout
from scd.stream import Stream


def record_of(stream: Stream) -> State:
    stream.contexts.catch_up()
    return {
        "layout": asdict(stream.encoder.layout),
        "steps": stream.log.now,
        "events": [event.to_dict() for event in stream.judge.events],
        "curve": stream.curve.__getstate__(),
        "symbols": stream.encoder.vocabulary.symbols,
        "contexts": [{"id": context, "rows": past.sample.pieces()} for context, past in stream.contexts.stored.items()],
        "counts": stream.model.counts(),
    }


def layout_of(record: State) -> Layout:
    return Layout(**record["layout"])
