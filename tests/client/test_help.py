import pytest
from typer.main import get_command
from typer.testing import CliRunner

from scd_client.cli import app


@pytest.mark.parametrize("command", get_command(app).commands)
def test_each_command_shows_its_help(command):
    result = CliRunner().invoke(app, [command, "--help"], catch_exceptions=False)

    assert (result.exit_code, "Usage:" in result.output) == (0, True)
