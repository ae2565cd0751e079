"""What a column's name says."""

import re
from collections.abc import Container, Mapping, Sequence
from functools import cache

from scd.errors import ScdError
from scd.steps import VALUES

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
_LABEL = re.compile(r"(date|time|datetime|timestamp|ts|timestep|step|globalstep|t|tick|frame)s?(ms|us|ns|sec|utc)?")
_POSITION = re.compile(r"index(level0)?|unnamed0|row|episodes?|year|month|(week)?day|hour|minute|second")
_SYMBOL = re.compile(r"(symbol|event|token)(s|id|code)?")
_TIME_WORDS = {"time", "timestamp", "date", "epoch", "elapsed", "seconds", "ts", "at"}
_IDS = {"id", "pid", "ppid", "tid", "uid", "gid", "uuid", "guid", "seed"}
_CODES = {"status", "code", "type", "class", "mode", "category", "action"}


@cache
def key(name: str) -> str:
    """`Next State`, `next_state` and `nextState (m)` are one name."""
    return re.sub(r"[\W_]", "", re.sub(r"\s*[(\[\uff08]\D*[)\]\uff09]$", "", name).casefold())


def role_of(name: str) -> str | None:
    return _ROLES.get(key(name))


def is_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(key(name))) and name != "T"  # which is a temperature


def is_position(name: str) -> bool:
    return is_label(name) or bool(_POSITION.fullmatch(key(name)))


def is_about_time(name: str) -> bool:
    return is_label(name) or not _TIME_WORDS.isdisjoint(_words(name))


def is_id(name: str) -> bool:
    return key(name) == "run" or (_words(name)[-1] in _IDS and not is_symbol(name))


def is_symbol(name: str) -> bool:
    """Whether its values name things, however many they are."""
    return bool(_SYMBOL.fullmatch(key(name)))


def is_code(name: str) -> bool:
    """Whether a few whole numbers in it would name things, and not measure them."""
    return _words(name)[-1] in _CODES


def is_watched(name: str, chosen: Mapping[str, str]) -> bool:
    asked = {key(word) for words in chosen.values() for word in words.split(",") if not word.isdigit()} - {""}
    return key(name) in {*asked, "value"} or is_symbol(name) or role_of(name) in VALUES


def is_known(name: str, chosen: Mapping[str, str]) -> bool:
    return is_watched(name, chosen) or is_label(name) or key(name) == "index" or role_of(name) is not None


def find_roles(names: Mapping[int, str], settled: Container[str]) -> dict[str, list[int]]:
    roles: dict[str, list[int]] = {}
    parts: dict[str, dict[str, int]] = {role: {} for role in VALUES}
    for place, name in names.items():
        if role := role_of(name):
            roles.setdefault(role, []).append(place)
        elif (part := _PART.fullmatch(name.casefold())) and (role := role_of(part[1])) in parts:
            parts[role][part[2].zfill(9) if part[2] else part[3]] = place
    for role, (first, *others) in roles.items():
        if others and role not in settled:
            both = f"{names[first]!r} and {names[others[0]]!r}"
            raise ScdError(f"columns {both} both look like {role}; choose with {option(role)}")
    # `state_0` and `state_x` are parts of a vector. `state_value` is one only beside `next_state_value`.
    paired = parts["states"].keys() & parts["next_states"].keys()
    for role, found in parts.items():
        if suffixes := [s for s in sorted(found) if s.isdigit() or len(s) == 1 or (role != "actions" and s in paired)]:
            roles.setdefault(role, [found[suffix] for suffix in suffixes])
    return {role: places for role, places in roles.items() if role not in settled}


def pick(names: Sequence[str], role: str, words: str) -> list[int]:
    """The columns that an option names: by name, by the start of a name and `*`, or by position."""
    if "," in words and words not in names:
        return [place for word in words.split(",") for place in pick(names, role, word.strip())]
    found = [place for place, name in enumerate(names) if name == words]
    if words.endswith("*") and not found:
        found = [place for place, name in enumerate(names) if name.casefold().startswith(words[:-1].casefold())]
    elif len(found := found or [place for place, name in enumerate(names) if key(name) == key(words) != ""]) > 1:
        raise ScdError(f"has {len(found)} columns named {words!r}; choose one by its number")
    if not found and not (words.isdecimal() and 0 < int(words) <= len(names)):
        raise ScdError(f"has no column {words!r} for {option(role)} ({listing(names)})")
    return found or [int(words) - 1]


def option(role: str) -> str:
    return f"--{role.replace('_', '-')}"


def listing(names: Sequence[str]) -> str:
    if not any(names):
        return f"it has no header, and columns 1 to {len(names)}"
    return "its columns are " + ", ".join(map(repr, names[:20])) + (", ..." if len(names) > 20 else "")


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)] or [""]
