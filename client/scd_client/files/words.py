"""Plans and events as lines of text."""

import math
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from scd.verdicts import Effect, Event, Report, Verdict
from scd_client.files.watch import Watch

_HEADINGS = ["event", "changed at", "decided at", "verdict", "context", "details"]
_SHARES = ("shares", "order", "missing")
_FEW_READINGS = 30
_MEASURES = {
    "level": "{output}",
    "spread": "the spread of {output}",
    "trend": "the slope of {output}",
    "shape": "the autocorrelation of {output}",
    "relation": "the correlation of {output} with {with}",
    "shares": "the share of {value!r} in {output}",
    "order": "the share of {value!r} after {follows!r} in {output}",
    "missing": "the share of gaps in {output}",
}


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def opening(watch: Watch) -> list[str]:
    plan, watched = watch.plan, watch.plan.watched
    form = "a sensor series" if plan.kind == "continuous" else "a sequence of symbols"
    form = f"{plan.kind} transitions" if "next_states" in watched else form
    if times := watched.pop("times", None):
        form += f", with times from {'column ' * times[0].isdigit()}{' and '.join(times)}"
    titles = [title for titles in watched.values() for title in titles]
    lines = [f"Watching column{'s' * (len(titles) > 1)} {_some(titles, 12)} as {form}."]
    lines += ["The newest row comes first, so steps count from the last."] * plan.is_reversed
    left_out = [f"{title} ({why})" for title, why in plan.left_out.items()]
    return lines + [f"Left out: {_some(left_out, 12)}."] * bool(left_out)


def table(watch: Watch, start: int = 0, is_live: bool = False) -> list[str]:
    """Of the events from `start`. Live lines cannot be fitted to those that follow, so they leave room."""
    events = watch.events[start:] if is_live else watch.measured_events()
    rows = [_event_cells(event, watch) for event in events]
    rows = [_HEADINGS] * (bool(rows) and not start) + rows
    room = 32 if watch.plan.label or "times" in watch.plan.roles else 10
    widths = [5, room, room, 14, 7, 0] if is_live else [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def summary(report: Report, changes: int) -> str:
    steps = f"{report.steps:,} step{'s' * (report.steps != 1)}"
    if changes:
        return f"{changes:,} change{'s' * (changes != 1)} in {steps}, ending in context {report.context}."
    return f"No change in {steps}" + ("." if report.armed else ", but they are too few or too unsettled to judge.")


def _event_cells(event: Event, watch: Watch) -> list[str]:
    titles = watch.plan.watched.get("states", [])
    positions = titles if len(titles) > 1 and titles[0].isdigit() else []
    channels = {f"state[{index}]": f"column {position}" for index, position in enumerate(positions)}
    details = []
    if event.effects and event.verdict != Verdict.NO_CHANGE:
        day, clock, _ = _time_words(event.changed_time)
        when = f" at {clock}" if clock else day and f" on {day}"
        details.append(_some([effect_words(effect, channels) for effect in event.effects], 4) + when)
    elif event.verdict == Verdict.PARTIAL_CHANGE:
        details.append(f"context {event.base}, except {_some([*map(_region_words, event.region)], 4, '; ')}")
    if event.revises is not None:
        details.append(f"{'withdraws' if event.verdict == Verdict.NO_CHANGE else 'revises'} event {event.revises}")
    if event.retired:
        retired = f"context {', '.join(map(str, event.retired))}"
        details.append(f"{retired} proved to be context {event.context}" if event.is_merge else f"retires {retired}")
    places = []
    for step, time in (event.changed_at, event.changed_time), (event.at, event.time):
        label = watch.labels.get(step, "")[:40] or " ".join(filter(None, _time_words(time)))
        places.append(f"{step} ({label})" if label not in ("", str(step)) else str(step))
    return [*map(printable, [str(event.id), *places, event.verdict.value, str(event.context), "; ".join(details)])]


def _time_words(time: str | None) -> tuple[str, str, str]:
    """Day, clock and zone, without what was filled in: the year of a system log, a clock's day, a date's midnight."""
    if time is None:
        return "", "", ""
    moment = datetime.fromisoformat(time)
    day = "" if moment.year == 1970 and moment.month == 1 else moment.date().isoformat().replace("1970-", "")
    clock = f"{moment:%H:%M:%S.%f}".rstrip("0").removesuffix(".").removesuffix(":00")
    return day, "" if day and clock == "00:00" else clock, moment.tzname() or ""


def effect_words(effect: Effect, channels: Mapping[str, str]) -> str:
    named = {"with": "", "value": ""} | {key: channels.get(str(name), name) for key, name in effect.items()}
    measure = _MEASURES.get(effect["kind"], "the {kind} of {output}").format_map(named)
    if (before := effect["before"]) is None or (after := effect["after"]) is None:
        return "the {kind} of {output} changed".format_map(named)
    if not (move := effect.get("shift", after - before)):
        return f"{measure} changed"
    scale, unit = (100, "%") if effect["kind"] in _SHARES else (1, "")
    decimals = max(0, -math.floor(math.log10(scale * abs(move) / 3)))  # enough to tell them apart
    old, new, size = (f"{round(scale * number, decimals) + 0:,.15g}{unit}" for number in (before, after, abs(move)))
    how = f"by {size} for the time of day or week, to {new}" if "shift" in effect else f"from {old} to {new}"
    readings = effect.get("readings", _FEW_READINGS)
    basis = f" (over {readings} reading{'s' * (readings != 1)})" * (readings < _FEW_READINGS)
    return f"{measure} {'rose' if move > 0 else 'fell'} {how}{basis}"


def _region_words(entry: Mapping[str, Any]) -> str:
    if "outputs" in entry:
        return "in " + _some([*map(str, entry["outputs"])], 8)
    if "action" in entry:
        return f"action {entry['action']!r} in state {entry['state']!r}"
    if "after" in entry:
        return f"after {', '.join(map(repr, entry['after']))}" if entry["after"] else "in how often each symbol comes"
    return f"at step {entry['step']} of an episode"


def _some(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
