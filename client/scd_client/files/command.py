"""What `scd detect` does and prints."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

import scd
from scd.errors import ScdError
from scd.settings import Kind
from scd.verdicts import Report
from scd_client.files import words
from scd_client.files.scan import Reading, Scan
from scd_client.files.source import Source
from scd_client.files.values import NotSymbols

if TYPE_CHECKING:
    from scd_client.gym.feed import AnyDetector

_PLOT_SUFFIXES = ("", ".png", ".svg", ".pdf", ".jpg", ".jpeg")
_LIVE_WIDTHS = (5, 10, 10, 14, 7, 0)
_LABEL_WIDTH = 22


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
    _followed: Scan | None = None

    def run(self) -> None:
        self._check_options()
        try:
            self._attempt(self.reading)
        except NotSymbols as sign:
            if not self.source.can_restart or (self.stream is not None and self.source.is_live):
                raise ScdError(f"{sign}, but the rows before were read as symbols; give --kind continuous") from None
            if self._followed is not None:
                print(f"{words.printable(str(sign))}, so all of it is read again as numbers.", file=sys.stderr)
            self._attempt(replace(self.reading, kind="continuous"))

    def _check_options(self) -> None:
        """Before the work, which may be long."""
        scd.Settings(kind=self.reading.kind, **self.settings)
        if self.stream is not None and self.server is None:
            raise ScdError("--stream needs --server")
        if self.plot is None:
            return
        if self.plot.suffix.lower() not in _PLOT_SUFFIXES:
            raise ScdError(f"--plot: the name must end in {', '.join(_PLOT_SUFFIXES[1:])}")
        if not self.plot.parent.is_dir():
            raise ScdError(f"--plot: there is no folder {self.plot.parent}")

    def _attempt(self, reading: Reading) -> None:
        if self.stream is not None and not self.source.is_live:
            Scan(self.source, reading).check()  # a stream that is kept gets the whole file or none of it
        scan = Scan(self.source, reading)
        with ExitStack() as stack:
            with self._progress() as advance:

                def hear(report: Report) -> None:
                    advance()
                    if self.source.is_live and not self.as_json:
                        self._follow(scan, report)

                try:
                    scan.run(lambda kind: self._open_detector(kind, stack), hear)
                except KeyboardInterrupt:
                    # That is how following ends.
                    if not self.source.is_live or scan.detector is None:
                        raise
            self._finish(scan)

    def _open_detector(self, kind: Kind, stack: ExitStack) -> "AnyDetector":
        if self.server is None:
            return scd.Detector(kind=kind, **self.settings)
        from scd_client.remote.blocking import Client

        client = stack.enter_context(Client(self.server))
        if self.stream is not None:
            return client.stream(self.stream, kind=kind, **self.settings)
        from scd_client.remote.connection import Unavailable
        from scd_client.remote.protocol import scratch_name

        detector = client.stream(scratch_name(), kind=kind, **self.settings)
        stack.push(lambda _, error, __: None if isinstance(error, Unavailable) else client.delete(detector.name))
        return detector

    @contextmanager
    def _progress(self) -> Iterator[Callable[[], None]]:
        if self.source.is_live or not sys.stderr.isatty():
            yield lambda: None
            return
        from rich.console import Console
        from rich.progress import Progress

        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
            task = progress.add_task("Reading", total=1)
            yield lambda: progress.update(task, completed=self.source.done)

    def _follow(self, scan: Scan, report: Report) -> None:
        widths = [*_LIVE_WIDTHS]
        if scan.has_labels:
            widths[1:3] = [_LIVE_WIDTHS[1] + _LABEL_WIDTH] * 2
        if self._followed is not scan:
            self._followed = scan
            print(words.watching(scan), flush=True)
        if report and len(scan.events) == len(report.events):
            print(words.aligned(words.HEADINGS, widths))
        for event in report.events:
            print(words.aligned(words.event_cells(event, scan), widths), flush=True)

    def _finish(self, scan: Scan) -> None:
        assert scan.detector is not None
        report = scan.detector.report()
        if scan.events:
            report.verdict, report.events = scan.events[-1].verdict, scan.events
        if self.as_json:
            sys.stdout.buffer.write(msgspec.json.encode(report.to_dict()) + b"\n")
        else:
            if not self.source.is_live:
                print(words.watching(scan), *words.table(scan), sep="\n")
            print(words.summary(report))
        if self.plot is not None:
            from scd_client.files.plot import save_plot

            title = words.printable(Path(self.source.name).name)
            save_plot(self.plot, title, scan.detector.scores(), scan.detector.events(), report.steps)
