"""What `scd detect` does and prints."""

import sys
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

import scd
import scd_client
from scd_client.files import words
from scd_client.files.options import Reading
from scd_client.files.scan import Scan
from scd_client.files.source import Source
from scd_client.files.watch import Watch

if TYPE_CHECKING:
    from scd_client.remote.blocking import Client


@dataclass
class Detect:
    source: Source
    reading: Reading
    settings: Mapping[str, Any]
    """Those that were given, other than the kind."""
    server: str | None = None
    stream: str | None = None
    as_json: bool = False
    plot: Path | None = None

    def run(self) -> int:
        """How many changes stand."""
        scd.Settings(kind=self.reading.kind, **self.settings)  # checked before the work, which may be long
        scan = Scan(self.source, self.reading, is_kept=self.stream is not None)
        if self.stream is not None and not self.source.is_live:
            deque(scan.run(lambda _: None), 0)  # a stream that is kept gets the whole file or none of it
        with ExitStack() as stack:
            client = None if self.server is None else stack.enter_context(scd_client.Client(self.server))
            follow = self._follow if self.source.is_live else self._show_progress
            try:
                follow(scan.run(partial(self._equip, client, stack)))
            except KeyboardInterrupt:  # which is how following ends
                if not (self.source.is_live and any(watch.has_begun for watch in scan.watches.values())):
                    raise
            if date := scan.reader.clock.doubtful:
                cause = f"{date!r} could have its day or its month first, so steps get no times"
                print(f"scd: {cause}; give --day-first or --month-first", file=sys.stderr)
            return self._finish([watch for watch in scan.watches.values() if watch.detector])

    def _equip(self, client: "Client | None", stack: ExitStack, watch: Watch) -> None:
        settings = {"kind": watch.plan.kind, **self.settings}
        if self.plot is not None:
            from scd_client.files.plot import Trace

            watch.trace = Trace()
        if client is None:
            watch.detector = scd.Detector(**settings)
        elif self.stream is not None:
            watch.detector = client.stream(self.stream + ("" if watch.group is None else f"/{watch.group}"), **settings)
        else:
            from scd_client.remote.connection import Unavailable
            from scd_client.remote.protocol import scratch_name

            watch.detector = client.stream(name := scratch_name(), **settings)
            stack.push(lambda _, error, __: None if isinstance(error, Unavailable) else client.delete(name))

    def _show_progress(self, work: Iterator[Watch]) -> None:
        if not sys.stderr.isatty():
            deque(work, 0)
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
            task = progress.add_task("Reading", total=1)
            for _ in work:
                progress.update(task, completed=self.source.share_read)

    def _follow(self, work: Iterator[Watch]) -> None:
        shown: dict[Watch, int] = {}
        for watch in work:
            if watch.has_begun and not self.as_json:
                lines = [] if watch in shown else words.opening(watch)
                if lines and any(earlier.group == watch.group for earlier in shown):
                    lines.insert(0, "The symbols have proved to be measurements, so all are read again.")
                _say(watch, lines + words.table(watch, shown.get(watch, 0), is_live=True))
                shown[watch] = len(watch.events)

    def _finish(self, watches: list[Watch]) -> int:
        reports, changes = {}, {}
        for watch in sorted(watches, key=lambda watch: watch.group or ""):
            report, changes[watch] = watch.outcome()
            reports[watch.group] = report.to_dict() | {"watched": watch.plan.watched, "left_out": watch.plan.left_out}
            if not self.as_json:
                lines = [] if self.source.is_live else words.opening(watch) + words.table(watch)
                _say(watch, [*lines, words.summary(report, changes[watch])])
        if self.as_json:
            sys.stdout.buffer.write(msgspec.json.encode(reports.get(None) or {"groups": reports}) + b"\n")
        if self.plot is not None:
            from scd_client.files.plot import save_plot

            save_plot(self.plot, Path(self.source.name).name, sorted(changes, key=lambda watch: not changes[watch]))
        return sum(changes.values())


def _say(watch: Watch, lines: list[str]) -> None:
    for line in lines:
        print(words.printable(line if watch.group is None else f"{watch.group}: {line}"), flush=True)
