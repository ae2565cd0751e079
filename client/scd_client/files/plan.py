"""Decides which columns are watched, and as what."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from scd.errors import ScdError
from scd.steps import COLUMNS, FLAGS, VALUES
from scd_client.files.cells import is_figure, is_missing, is_numeric
from scd_client.files.chunks import Meaning, Table

_ALIASES = {
    "states": ("state", "observation", "obs"),
    "next_states": ("nextstate", "nextobservation", "nextobs"),
    "actions": ("action",),
    "rewards": ("reward",),
    "terminated": ("terminated", "terminal", "done"),
    "truncated": ("truncated",),
    "probing": ("probing",),
}
_ROLES = {alias + plural: role for role, aliases in _ALIASES.items() for alias in aliases for plural in ("", "s")}
_PART = re.compile(r"((?:next[\W_]?)?[a-z]+)(?:[\W_]*(\d+)\W*|[\W_]+(.+))")
_LABEL = re.compile(
    r"(date|time|datetime|timestamp|timestep|step|globalstep|t|tick|frame|index|indexlevel0|unnamed0)s?(ms|us|ns|sec|utc)?"
)
_ABOUT_TIME = re.compile("time|epoch|elapsed|second")
_COUNTERS = {"episode", "episodes", "seed", "run", "id", "row"}
_SYMBOLS = {"symbol", "symbols", "event", "events", "token", "tokens"}


@dataclass(frozen=True)
class Plan:
    roles: dict[str, list[int]]
    """The table's columns for each column of a batch. Several make a vector."""
    label: int | None
    is_open: bool = False
    """Nothing says what the one watched column holds: it is symbols if its values are few and whole, else a sensor."""


def meaning(name: str, chosen: Mapping[str, str]) -> Meaning:
    key = _key(name)
    asked = {_key(word) for words in chosen.values() for word in words.split(",") if not word.isdigit()} - {""}
    if key in asked or key in _SYMBOLS or key == "value" or _ROLES.get(key) in VALUES:
        return Meaning.WATCHED
    return Meaning.KNOWN if key in _ROLES or _LABEL.fullmatch(key) else Meaning.NONE


def role_of(name: str) -> str | None:
    return _ROLES.get(_key(name))


def holds_numbers(sample: list[Any], is_text: bool) -> bool:
    """Whether most of the cells that hold anything are numbers or vectors."""
    votes = []
    for cell in sample:
        if not isinstance(cell, str):
            votes += [] if cell is None else [isinstance(cell, int | float | list | tuple)]
        elif is_text and cell.casefold() == "nan":
            votes.append(True)
        elif not is_missing(cell):
            votes.append(is_text and is_numeric(cell))
    return 2 * sum(votes) > len(votes)


def make_plan(table: Table, chosen: Mapping[str, str]) -> Plan:
    """`chosen` holds the options that name columns, by role or as "label"."""
    if not any(table.sample):
        raise ScdError("holds no steps")
    picked = {
        role: [c for word in _words(table, words) for c in _pick(table, role, word)] for role, words in chosen.items()
    }
    taken = {column for columns in picked.values() for column in columns}
    label = picked.pop("label")[0] if "label" in picked else _find_label(table, taken)
    roles = _find_roles(table, taken | {label}, set(picked))
    if _stands_alone(table, picked, roles):
        roles = {role: columns for role, columns in roles.items() if role in FLAGS}
    roles |= picked
    is_open = False
    if not set(roles) & set(VALUES):
        used = {label, *(column for role, columns in roles.items() if role != "rewards" for column in columns)}
        role, columns, is_open = _guess(table, used)
        roles = {name: found for name, found in roles.items() if name in FLAGS} | {role: columns}
    present = [role for role in VALUES if role in roles]
    if len(present) == 1 and present != ["next_states"] and "rewards" not in picked:
        roles.pop("rewards", None)
    elif len(present) < len(VALUES):
        missing = next(role for role in VALUES if role not in roles)
        raise ScdError(
            f"has no {missing[:-1]} column, which transitions need; name it with --{missing.replace('_', '-')}, "
            f"or watch one sequence with --actions or --states alone ({_listing(table)})"
        )
    return Plan({role: roles[role] for role in COLUMNS if role in roles}, label, is_open)


def _stands_alone(table: Table, picked: Mapping[str, list[int]], found: Mapping[str, list[int]]) -> bool:
    """--actions or --states by itself names one sequence, unless it supplies what transitions were missing."""
    if set(picked) - set(FLAGS) not in ({"actions"}, {"states"}):
        return False
    columns = picked.get("actions") or picked["states"]
    was_findable = any(role_of(table.title(column)) for column in columns)
    return was_findable or not set(VALUES) <= {*picked, *found}


def _key(name: str) -> str:
    """`Next State`, `next_state` and `nextState (m)` are one name."""
    return re.sub(r"[\W_]", "", re.sub(r"\s*[(\[]\D*[)\]]$", "", name).casefold())


def _words(table: Table, words: str) -> list[str]:
    return [words] if words in (table.names or ()) else [word.strip() for word in words.split(",")]


def _pick(table: Table, role: str, word: str) -> list[int]:
    """By name, by the start of a name and `*`, or by position."""
    names = table.names or []
    found = [column for column, name in enumerate(names) if name == word]
    if word.endswith("*") and not found:
        found = [column for column, name in enumerate(names) if name.casefold().startswith(word[:-1].casefold())]
    elif len(found := found or [c for c, name in enumerate(names) if _key(name) == _key(word) != ""]) > 1:
        raise ScdError(f"has {len(found)} columns named {word!r}; choose one by its number")
    if not found and word.isdecimal() and 0 < int(word) <= len(table.sample):
        found = [int(word) - 1]
    if not found:
        raise ScdError(f"has no column {word!r} for --{role.replace('_', '-')} ({_listing(table)})")
    return found


def _find_roles(table: Table, taken: set[int | None], settled: set[str]) -> dict[str, list[int]]:
    roles: dict[str, list[int]] = {}
    parts: dict[str, dict[str, int]] = {role: {} for role in VALUES}
    for column, name in enumerate(table.names or ()):
        if column in taken or (role := role_of(name)) in settled:
            continue
        if role in roles:
            first = table.title(roles[role][0])
            raise ScdError(
                f"columns {first!r} and {name!r} both look like {role}; choose with --{role.replace('_', '-')}"
            )
        if role:
            roles[role] = [column]
        elif (part := _PART.fullmatch(name.casefold())) and (role := role_of(part[1])) in parts:
            parts[role][part[2].zfill(9) if part[2] else part[3]] = column
    # `state_0` and `state_x` are parts of a vector. `state_value` is one only beside `next_state_value`.
    paired = set(parts["states"]) & set(parts["next_states"])
    for role, found in parts.items():
        suffixes = [s for s in sorted(found) if s.isdigit() or len(s) == 1 or (role != "actions" and s in paired)]
        if suffixes and role not in roles and role not in settled:
            roles[role] = [found[suffix] for suffix in suffixes]
    return roles


def _find_label(table: Table, taken: set[int]) -> int | None:
    free = [column for column in range(len(table.sample)) if column not in taken]
    named = [column for column in free if _is_label(table, column)]
    if named:
        return min(
            named, key=lambda column: _key(table.title(column)) in ("index", "unnamed0") or not _name(table, column)
        )
    if len(table.sample) == 1:
        return None
    unclaimed = [column for column in free if not role_of(_name(table, column))]
    return next((column for column in unclaimed if _is_clock(table.sample[column], column == 0)), None)


def _name(table: Table, column: int) -> str:
    return table.names[column] if table.names else ""


def _is_label(table: Table, column: int) -> bool:
    name = _name(table, column)
    if not name:
        return column == 0 and table.names is not None and len(table.names) > 1
    if _LABEL.fullmatch(_key(name)):
        # A capital T among sensors is a temperature, and time does not go down and up.
        return name != "T" or _is_clock(table.sample[column], True)
    # `elapsed_time` only rises, where `response_time` is a measurement.
    is_timely = len(table.sample) > 1 and _ABOUT_TIME.search(_key(name))
    return bool(is_timely) and min(_gaps(table.sample[column]), default=0) > 0


def _is_clock(sample: list[Any], is_first: bool) -> bool:
    """Dates or times, or a first column that counts up evenly."""
    if all(is_figure(text) and not is_numeric(text) for text in map(str, sample)):
        return True
    return is_first and bool(gaps := _gaps(sample)) and 0 < max(gaps) < 1.01 * min(gaps)


def _gaps(sample: list[Any]) -> list[float]:
    """From each number to the next. Empty for other cells, or for too few to show a pattern."""
    try:
        numbers = [float(str(cell).replace(",", ".")) for cell in sample]
    except ValueError:
        return []
    return [later - earlier for earlier, later in pairwise(numbers)] if len(numbers) > 3 else []


def _guess(table: Table, used: set[int | None]) -> tuple[str, list[int], bool]:
    """What to watch where no name of a state or action is found."""
    free = [
        column
        for column, sample in enumerate(table.sample)
        if column not in used
        and not _is_label(table, column)
        and _key(_name(table, column)) not in _COUNTERS
        and (_name(table, column) or any(cell != "" for cell in sample))
    ]
    symbols = [column for column in free if _key(_name(table, column)) in _SYMBOLS]
    # Numbers that JSON holds as strings are still a sensor.
    numeric = [column for column in free if holds_numbers(table.sample[column], is_text=True)]
    if len(symbols) == 1:
        return "actions", symbols, False
    if len(free) == 1:
        return "actions", free, bool(numeric)
    if len(numeric) > 1 or (numeric and not all(str(cell).lstrip("-").isdigit() for cell in table.sample[numeric[0]])):
        return "states", numeric, False
    raise ScdError(f"does not say which column to watch; name it with --actions or --states ({_listing(table)})")


def _listing(table: Table) -> str:
    if table.names is None:
        return f"it has no header, and columns 1 to {len(table.sample)}"
    return "its columns are " + ", ".join(map(repr, table.names[:20])) + (", ..." if len(table.names) > 20 else "")
