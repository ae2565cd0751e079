"""Events as lines of text."""

from collections.abc import Mapping, Sequence
from typing import Any

from scd.verdicts import Event, Region, Report, Verdict
from scd_client.files.scan import Scan

HEADINGS = ["event", "changed at", "decided at", "verdict", "context", "details"]

_REGION_ENTRIES = 4


def printable(text: str) -> str:
    """Users' text, with nothing in it that a terminal would act on."""
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)


def watching(scan: Scan) -> str:
    watched = scan.watched
    if "next_states" in watched:
        form = f"{scan.kind} transitions"
    else:
        form = "a sensor series" if scan.kind == "continuous" else "a sequence of symbols"
    titles = [title for titles in watched.values() for title in titles]
    noun = "columns" if len(titles) > 1 else "column"
    ignored = f" Not watched: {_some(scan.ignored, 8)}." if scan.ignored else ""
    return printable(f"Watching {noun} {_some(titles, 8)} as {form}.{ignored}")


def table(scan: Scan) -> list[str]:
    if not scan.events:
        return []
    rows = [HEADINGS, *(event_cells(event, scan) for event in scan.events)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [aligned(row, widths) for row in rows]


def summary(report: Report) -> str:
    revised = {event.revises for event in report.events}
    changes = sum(event.id not in revised and event.verdict != Verdict.NO_CHANGE for event in report.events)
    steps = f"{report.steps:,} step{'s' * (report.steps != 1)}"
    if changes:
        return f"{changes:,} change{'s' * (changes != 1)} in {steps}, ending in context {report.context}."
    return f"No change in {steps}" + ("." if report.armed else ", but they are too few or too unsettled to judge.")


def event_cells(event: Event, scan: Scan) -> list[str]:
    details = []
    if event.verdict == Verdict.PARTIAL_CHANGE:
        details.append(f"context {event.base}, except {region_words(event.region, scan.watched.get('states', []))}")
    if event.revises is not None:
        details.append(f"{'withdraws' if event.verdict == Verdict.NO_CHANGE else 'revises'} event {event.revises}")
    if event.retired:
        details.append(f"retires context {', '.join(map(str, event.retired))}")
    changed, decided = (step_words(step, scan) for step in (event.changed_at, event.at))
    cells = [str(event.id), changed, decided, event.verdict.value, str(event.context), "; ".join(details)]
    return list(map(printable, cells))


def step_words(step: int, scan: Scan) -> str:
    label = scan.labels.get(step)
    return f"{step} ({label[:40]})" if label and label != str(step) else str(step)


def aligned(cells: Sequence[str], widths: Sequence[int]) -> str:
    return "  ".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True)).rstrip()


def region_words(region: Region, channels: Sequence[str]) -> str:
    return _some([_entry_words(entry, channels) for entry in region], _REGION_ENTRIES, "; ")


def _entry_words(entry: Mapping[str, Any], channels: Sequence[str]) -> str:
    if "outputs" in entry:
        names = {f"state[{index}]": name for index, name in enumerate(channels)} if len(channels) > 1 else {}
        return "in " + _some([names.get(output, str(output)) for output in entry["outputs"]], 8)
    if "action" in entry:
        return f"action {entry['action']!r} in state {entry['state']!r}"
    if "after" in entry:
        return f"after {', '.join(map(repr, entry['after']))}" if entry["after"] else "in how often each symbol comes"
    return f"at step {entry['step']} of an episode"


def _some(texts: Sequence[str], most: int, separator: str = ", ") -> str:
    return separator.join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")
