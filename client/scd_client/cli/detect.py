"""The options of `scd detect`."""

import atexit
import gc
import io
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from scd.errors import ScdError

_DELIMITERS = {"tab": "\t", "\\t": "\t", "space": " ", "none": ""}
_PLOT_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg")
_CHANGE_STATUS = 3  # 1 is a failure, and 2 a wrong option


def _columns(meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar="COLUMNS", help=meaning)


def detect(
    file: Annotated[
        Path | None,
        typer.Argument(
            metavar="FILE",
            help="CSV, TSV, a workbook, JSON, Parquet, .npy or one symbol a line. '-' follows standard input.",
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON, in place of the table.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="PNG", help="Save a plot of what changed, and when.")] = None,
    by: Annotated[str | None, _columns("Watch a stream for each value, such as each host.")] = None,
    fail_on_change: Annotated[
        bool, typer.Option("--fail-on-change", help=f"Exit with status {_CHANGE_STATUS} if a change stands.")
    ] = False,
    server: Annotated[str | None, typer.Option(metavar="URL", help="Let this server judge.")] = None,
    stream: Annotated[str | None, typer.Option(metavar="NAME", help="Add the steps to this stream on it.")] = None,
    actions: Annotated[
        str | None, _columns("Actions; alone, any sequence of symbols.", "--actions", "--action")
    ] = None,
    states: Annotated[str | None, _columns("States; alone, the channels to watch.", "--states", "--state")] = None,
    next_states: Annotated[str | None, _columns("The states reached.", "--next-states", "--next-state")] = None,
    rewards: Annotated[str | None, _columns("Rewards.", "--rewards", "--reward")] = None,
    terminated: Annotated[str | None, _columns("True where the world ends an episode.")] = None,
    truncated: Annotated[str | None, _columns("True where a time limit ends one.")] = None,
    probing: Annotated[str | None, _columns("True where the agent tries a stored policy.")] = None,
    label: Annotated[str | None, _columns("A step or time, shown beside events.")] = None,
    kind: Annotated[
        str | None, typer.Option(metavar="KIND", help="discrete or continuous. Left out, the values decide.")
    ] = None,
    false_alarm_every: Annotated[
        int | None, typer.Option(metavar="STEPS", help="Least mean gap between false alarms.  [default: 100000]")
    ] = None,
    method: Annotated[str | None, typer.Option(metavar="NAME", help="evidence or slwe.  [default: evidence]")] = None,
    learner: Annotated[bool | None, typer.Option(help="Whether actions alone come from an agent that learns.")] = None,
    delimiter: Annotated[str | None, typer.Option(metavar="MARK", help="One character, tab, space or none.")] = None,
    decimal: Annotated[str | None, typer.Option(metavar="MARK", help="The decimal mark, '.' or ','.")] = None,
    day_first: Annotated[
        bool | None, typer.Option("--day-first/--month-first", help="How to read a date such as 03/02/2026.")
    ] = None,
    keep_order: Annotated[
        bool, typer.Option("--keep-order", help="Take the rows as they stand, whatever their times.")
    ] = False,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="The text's encoding.")] = "utf-8",
) -> None:
    """Give verdicts for a recorded sequence.

    All of a table is watched but its counters, ids, constants and free text. In an agent's log, columns named state,
    action, next_state, reward and so on are found. COLUMNS are names or positions from 1, with commas between;
    'joint*' is every name that starts so.
    """
    if file is None and sys.stdin.isatty():
        raise ScdError("name a file, or pipe steps in; see `scd detect --help`")
    delimiter = _DELIMITERS.get(delimiter, delimiter) if delimiter else None
    if delimiter and not (len(delimiter) == 1 and delimiter.isascii() and delimiter not in '"\r\n\0'):
        raise ScdError(f"--delimiter: must be one character, tab, space or none, not {delimiter!r}")
    if decimal not in (None, ".", ","):
        raise ScdError(f"--decimal: must be '.' or ',', not {decimal!r}")
    if stream is not None and server is None:
        raise ScdError("--stream needs --server")
    if plot is not None and plot.suffix.lower() not in ("", *_PLOT_SUFFIXES):
        raise ScdError(f"--plot: the name must end in {', '.join(_PLOT_SUFFIXES)}")
    if plot is not None and not plot.parent.is_dir():
        raise ScdError(f"--plot: there is no folder {plot.parent}")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # On a small file, a third of the time would go to sweeping the imported modules for garbage.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)

    from scd_client.files.command import Detect
    from scd_client.files.options import Reading
    from scd_client.files.source import Source

    columns = _given(actions=actions, states=states, next_states=next_states, rewards=rewards, label=label, by=by)
    columns |= _given(terminated=terminated, truncated=truncated, probing=probing)
    source = Source(None if file is None or str(file) == "-" else file, encoding)
    reading = Reading(
        columns,
        day_first=day_first,
        keep_order=keep_order,
        sheet=sheet,
        **_given(kind=kind, delimiter=delimiter, decimal=decimal),
    )
    settings = _given(false_alarm_every=false_alarm_every, method=method, learner=learner)
    if Detect(source, reading, settings, server, stream, as_json, plot).run() and fail_on_change:
        raise typer.Exit(_CHANGE_STATUS)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
