import click
import pytest
from click.testing import CliRunner

from squid_bot.cli.main import COMMANDS, command

GROUPS = [name for name in COMMANDS if isinstance(command.get_command(click.Context(command), name), click.Group)]


@pytest.mark.parametrize("group", ["", *GROUPS])
def test_no_summary_is_cut_off_even_in_a_narrow_terminal(group):
    output = CliRunner().invoke(command, [*group.split(), "--help"], terminal_width=50).output
    listed = output.partition("Show this message")[2]
    assert listed.count(".\n") > 1
    assert "..." not in listed


def test_each_command_has_one_line_in_an_ordinary_terminal():
    listed = CliRunner().invoke(command, ["--help"], terminal_width=78).output.partition("Every day:")[2]
    assert [line for line in listed.splitlines() if line and not line.endswith((".", ":"))] == []
