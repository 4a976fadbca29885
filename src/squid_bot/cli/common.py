"""What every click command shares: `--version`, `--debug`, `--json`, and the project at the working directory."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from squid_bot import __version__
from squid_bot.cli.exits import exit_code_of
from squid_bot.errors import UsageError
from squid_bot.text import decoded

if TYPE_CHECKING:
    from squid_bot.api.operator import Operator
    from squid_bot.fleet.repository import Repository

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Say what would be done, and do none of it.")


class Command(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.context_settings.setdefault("help_option_names", ["-h", "--help"])
        click.version_option(__version__, message="squid-bot %(version)s")(self)
        click.option("--debug", is_flag=True, expose_value=False, help="Show a traceback with an error.")(self)


class Group(Command, click.Group):
    command_class = Command
    group_class = type

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary_of(it)) for name, it in sorted(self.commands.items()) if not it.hidden])


def summary_of(command: click.Command) -> str:
    """The whole first sentence of its help, which a narrow terminal wraps and does not cut."""
    return command.get_short_help_str(limit=sys.maxsize)


class Number(click.ParamType):  # type: ignore[type-arg]
    """An issue's or pull request's number, with or without its `#`."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        digits = str(value).strip().removeprefix("#")
        if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
            self.fail(f"{value!r} is not a number such as 12.", param, ctx)
        return int(digits)


class Text(click.ParamType):  # type: ignore[type-arg]
    """Text that will be stored or sent, within the forges' limits."""

    name = "text"

    def __init__(self, limit: int, required: bool = True) -> None:
        self.limit = limit
        self.required = required

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        text = decoded(os.fsencode(value)).strip()
        if len(text) > self.limit or (self.required and not text):
            self.fail(f"it must have {int(self.required)} to {self.limit} characters, not {len(text)}.", param, ctx)
        return text


NUMBER = Number()


def open_repository() -> "Repository":
    from squid_bot.fleet.repository import Repository  # slow to import, and `--help` does not need it

    return Repository(Path.cwd())


def open_operator() -> "Operator":
    from squid_bot.api.operator import Operator

    return Operator(open_repository())


def run(command: click.Command) -> NoReturn:
    """The entry point of an executable."""
    program = Path(sys.argv[0]).name.replace("__main__.py", "squid-bot")
    sys.exit(exit_code_of(program, lambda: _invoke(command, program), debug="--debug" in sys.argv))


def _invoke(command: click.Command, program: str) -> int | None:
    try:
        code = command.main(prog_name=program, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return UsageError.exit_code
    except click.UsageError as error:
        raise UsageError(
            f"{error.format_message()} See `{error.ctx.command_path if error.ctx else program} --help`."
        ) from None
    except click.Abort:
        raise KeyboardInterrupt from None
    return code if isinstance(code, int) else None
