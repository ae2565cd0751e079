"""Decides which columns are watched, and as what."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from scd.errors import ScdError
from scd.settings import Kind
from scd.steps import COLUMNS, DATA, FLAGS, VALUES
from scd_client.files import names
from scd_client.files.profile import Profile
from scd_client.files.spelling import FLAG_WORDS

Roles = dict[str, list[int]]
"""Columns by position, for each column of a batch. Several make a vector or a table."""


@dataclass(frozen=True)
class Plan:
    kind: Kind
    roles: Roles
    texts: set[int]
    """The watched columns that are not read as numbers."""
    label: list[int]
    """What is shown beside a step, in place of its time."""
    is_reversed: bool
    left_out: dict[str, str] = field(compare=False)
    """Titles, and why."""
    titles: list[str] = field(compare=False)

    @property
    def watched(self) -> dict[str, list[str]]:
        return {role: [self.titles[place] for place in places] for role, places in self.roles.items()}

    @property
    def is_table(self) -> bool:
        return self.kind == "continuous" and "actions" not in self.roles


def make_plan(
    columns: Sequence[Profile], picked: Roles, dates: list[int], kind: Kind | None, is_reversed: bool, goes_on: bool
) -> Plan:
    """`goes_on` says that rows may follow which cannot change the plan, and in which a constant may move."""
    taken = {place for places in picked.values() for place in places}
    reasons = {place: column.why_left_out(is_reversed) for place, column in enumerate(columns) if place not in taken}
    reasons |= dict.fromkeys(reasons.keys() & dates, "a step or time")
    if 0 in reasons and not columns[0].name and columns[-1].name:
        reasons[0] = "row names"
    chosen = {role: places for role, places in picked.items() if role in (*DATA, *FLAGS)}
    roles = _named_roles(columns, chosen, reasons)
    if roles.keys().isdisjoint(VALUES):
        flags = {place for places in roles.values() for place in places}
        roles |= _guess(
            columns, {p: why for p, why in reasons.items() if p not in flags}, kind, goes_on, "times" in picked
        )
    watched = {place: columns[place] for role in VALUES for place in roles.get(role, [])}
    if "actions" in roles:
        kind = kind or ("continuous" if any(column.has_fraction for column in watched.values()) else "discrete")
        texts = {place for place, column in watched.items() if column.is_numeric is False}
    else:
        texts = {place for place, column in watched.items() if column.holds_text}
        kind = kind or ("discrete" if len(watched) == len(texts) == 1 else "continuous")
    roles = {role: places for role in COLUMNS if (places := (picked | roles).get(role))}
    rest = {place: why for place, why in reasons.items() if not any(place in places for places in roles.values())}
    counters = [p for p, why in rest.items() if why == "a counter" and (not p or names.is_about_time(columns[p].name))]
    indexes = [p for p, why in rest.items() if why == "row names" or names.key(columns[p].name) == "index"]
    labels = [place for place in rest if names.is_label(columns[place].name)] + counters + indexes
    label = picked.get("label", [] if "times" in picked else labels[:1])
    left_out = {columns[p].title: why or "not chosen" for p, why in rest.items() if columns[p].name or why != "empty"}
    return Plan(kind, roles, texts, label, is_reversed, left_out, [column.title for column in columns])


def _named_roles(columns: Sequence[Profile], chosen: Roles, reasons: Mapping[int, str | None]) -> Roles:
    """Those that were chosen, or of an agent's log. In other tables, `state` and `action` are plain columns."""
    found = names.find_roles({place: columns[place].name for place in reasons}, settled=chosen.keys())
    roles, alone = found | chosen, [role for role in chosen if role not in FLAGS]
    claimed = {place for places in found.values() for place in places}
    has_others = any(why is None and place not in claimed for place, why in reasons.items())
    has_episodes = found.keys() - VALUES or any(names.key(column.name) == "episode" for column in columns)
    if not (alone or "next_states" in found or ("actions" in found and (has_episodes or not has_others))):
        is_flag = [all(str(value).casefold() in FLAG_WORDS for value in column.values) for column in columns]
        return {role: places for role, places in found.items() if role in FLAGS and is_flag[places[0]]} | chosen
    # --actions or --states by itself names one sequence, unless it supplies what transitions were missing.
    if alone in (["actions"], ["states"]):
        was_findable = any(names.role_of(columns[place].name) for place in chosen[alone[0]])
        if was_findable or not roles.keys() >= set(VALUES):
            return {role: places for role, places in found.items() if role in FLAGS} | chosen
    missing = [role for role in VALUES if role not in roles]
    if missing == ["states", "next_states"] and "rewards" not in chosen:
        roles.pop("rewards", None)
    elif missing:
        raise ScdError(
            f"has no {missing[0][:-1]} column, which transitions need; name it with {names.option(missing[0])}, "
            f"or watch one sequence with --actions or --states alone ({names.listing([c.name for c in columns])})"
        )
    return roles


def _guess(
    columns: Sequence[Profile], reasons: Mapping[int, str | None], kind: Kind | None, goes_on: bool, is_timed: bool
) -> Roles:
    """Every column that is not left out: as a table, or as symbols if it is one column of them."""
    useful = [place for place, why in reasons.items() if why is None]
    idle = [place for place, why in reasons.items() if why == "constant" or (why == "empty" and columns[place].name)]
    last_resort = [place for place, why in reasons.items() if why not in ("a step or time", "row names", "empty")]
    if not (places := useful or (last_resort if len(last_resort) == 1 else idle or [0] * (len(columns) == 1))):
        listing = names.listing([column.name for column in columns])
        raise ScdError(f"has only counters, ids, times and free text; choose with --actions or --states ({listing})")
    first = columns[places[0]]
    # A bare list of whole numbers is symbols however many there are. A named column of many is a measurement,
    # as are numbers that were read at given times.
    is_bare = not (first.name or first.is_float or first.has_fraction)
    is_whole = not is_timed and (first.is_few_whole_numbers or is_bare)
    is_symbols = kind == "discrete" or (not kind and (first.holds_text or (is_whole and first.filled == first.rows)))
    if len(places) == 1 and is_symbols and names.role_of(first.name) != "states":
        return {"actions": places}
    is_series = kind != "discrete" and (len(places) > 1 or first.is_numeric)
    return {"states": sorted({*places, *idle}) if goes_on and is_series else places}
