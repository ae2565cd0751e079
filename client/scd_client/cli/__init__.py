"""The `scd` command. Each command imports its heavy parts when it runs, so that `--help` is quick."""

import sys

import typer

from scd.errors import ScdError
from scd_client.cli import agents, detect, server

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


@app.callback()
def describe() -> None:
    """Change detection for learning agents: no change, new context, known context or partial change."""


app.command()(agents.demo)
app.command()(server.serve)
app.command()(detect.detect)
app.command()(agents.agent)
app.command()(agents.experiment)
app.command()(server.backup)
app.command()(server.trim)
app.command("compile")(server.compile_kernels)


def main() -> None:
    try:
        app()
    except ScdError as error:
        sys.exit(f"scd: {error}")
