"""Turns a file of format 1 into today's record.

Its own record holds only each context's first steps. The rest comes from the exact state that the file also holds,
whose layout is set down here as release 0.1.0 wrote it.
"""

from collections.abc import Iterator

import numpy as np

from scd.arrays import Floats, Integers
from scd.arrays import record as fields
from scd.evidence.log import DATA, STEP
from scd.judge.history import spans, stored_contexts
from scd.models.base import State
from scd.saving.lasting import layout_of
from scd.steps.codec import decode_batch
from scd.steps.encoding import Encoder
from scd.steps.vocabulary import Vocabulary
from scd.verdicts import Event

_PAIR = fields(("key", "i8"), ("outcome", "i8"), ("clock", "i8"), ("tracked", "f8", 2), ("run", "i4"), ("cell", "u4"))
_MOVE = fields(
    ("values", "f8", 6),
    ("classes", "i2", 6),
    ("mean", "f8"),
    ("squares", "f8"),
    ("place", "i8"),
    ("samples", "i2"),
    ("exact", "i2"),
    ("repeated", "u1"),
    ("timed", "u1"),
)
_VIEW = 3  # its place among the integers that a table's head starts with
_FLAG_BITS = 3
_FLAGS, _STEP = -4, -3  # in a row of the dynamics model


def migrated(record: State, memory: State) -> State:
    if "layout" not in record:
        return record
    model, encoder = memory["model"], Encoder(layout_of(record))
    counts: State = {}
    if "triage" in model:  # actions alone, with the state of the table, of the routes model, or of both
        counts["learner"] = "table" not in model
        model = model.get("table") or model["routes"]
    encoder.vocabulary = Vocabulary(model.get("symbols", ()))
    if "table" in model and _is_as_released(model["table"]):
        counts |= _counts(model)
    events = [Event.from_dict(event) for event in record["events"]]
    first_steps, contexts = list(_first_steps(record, events, encoder)), []
    for info in sorted(stored_contexts(events, record["steps"]), key=lambda info: info.last_seen):
        kept = _kept_steps(model, info.id, info.last_seen, memory["judge"]["unseen"], encoder.width)
        rows = np.concatenate([kept, *(rows for context, rows in first_steps if context == info.id)])
        contexts.append({"id": info.id, "rows": [rows[np.unique(rows[:, STEP], return_index=True)[1]]]})
    return record | {"symbols": encoder.vocabulary.symbols, "contexts": contexts, "counts": counts}


def _rows(steps: Floats | Integers, flags: Floats, *columns: Floats) -> Floats:
    return np.column_stack([steps, flags, np.zeros(len(steps)), *columns]).astype(float)


def _is_as_released(table: State) -> bool:
    """Earlier builds classed rewards otherwise. Their contexts are known by their first steps alone."""
    return len(table["moves"]) in (0, len(table["pairs"]) // _PAIR.itemsize * _MOVE.itemsize)


def _counts(model: State) -> State:
    table, slots = model["table"], dict(model["slots"])
    pairs, moves = table["pairs"].view(_PAIR), table["moves"].view(_MOVE)
    return {
        "view": int(table["head"].view(np.int64)[_VIEW]),
        "cell": pairs["key"],
        "outcome": pairs["outcome"],
        "contexts": list(slots),
        "counts": table["counts"].view(np.float64)[:, list(slots.values())].T,
        "rewards": {name: moves[name] for name in _MOVE.names or () if len(moves)},
    }


def _first_steps(record: State, events: list[Event], encoder: Encoder) -> Iterator[tuple[int, Floats]]:
    """The record's runs of steps, each cut where the events give it to another context."""
    stays, position = list(spans(events, record["steps"])), 0
    for start, _, length, size in record["runs"]:
        flags, columns = encoder.encode(
            decode_batch(record["samples"][position : (position := position + size)].tobytes())
        )
        rows = _rows(np.arange(start, start + length), flags, *columns)[:, : DATA + encoder.width]
        for stay in stays:
            if stay.start < start + length and stay.stop > start:
                yield stay.context, rows[max(stay.start - start, 0) : stay.stop - start]


def _kept_steps(model: State, context: int, last_seen: int, unseen: int, width: int) -> Floats:
    """What the exact state holds of a context: its latest steps, or exemplars from all its life."""
    if (tape := model.get("tapes", {}).get(str(context))) is not None:
        flags, data = tape & (1 << _FLAG_BITS) - 1, tape >> _FLAG_BITS
    elif "watcher" in model:
        data = model["contexts"][str(context)]
        flags = np.zeros(len(data))
    elif "history" in model:
        exemplars = model["contexts"][str(context)]["exemplars"]
        return _rows(exemplars[:, _STEP] + unseen, exemplars[:, _FLAGS], exemplars[:, :width])
    else:
        return np.zeros((0, DATA + width))
    return _rows(np.arange(last_seen + 1 - len(data), last_seen + 1), flags, data)
