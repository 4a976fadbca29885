"""What every click command shares: `--version`, `--debug`, `--json`, and the project at the working directory."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from squid_bot import __version__
from squid_bot.cli.exits import exit_code_of
from squid_bot.errors import UsageError, refuse_an_agent
from squid_bot.text import decoded

if TYPE_CHECKING:
    from squid_bot.api.everywhere import Everywhere
    from squid_bot.api.operator import Operator
    from squid_bot.fleet.registry import Registration
    from squid_bot.fleet.repository import Repository

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
all_option = click.option("--all", "of_all", is_flag=True, help="Every registered repository, from any folder.")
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
    """A number, with or without its `#`. `NAME/12` also chooses the repository."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        name, _, digits = str(value).strip().rpartition("/")
        digits = digits.removeprefix("#")
        if not (digits.isascii() and digits.isdigit() and len(digits) < 10):
            self.fail(f"{value!r} is not a number such as 12.", param, ctx)
        if ctx and ctx.meta.setdefault("numbers_are_named", bool(name)) != bool(name):
            self.fail("write the repository's name before every number, or before none.", param, ctx)
        if name:
            choose_repository(name)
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


_chosen: list["Registration"] = []


def choose_repository(name: str) -> None:
    """In place of the one at the working directory."""
    from squid_bot.fleet.registry import Registry

    refuse_an_agent()
    entry = Registry().named(name)
    if _chosen and _chosen[0] != entry:
        raise UsageError(f"that names both {_chosen[0].name} and {entry.name}; a command is about one repository")
    _chosen[:] = [entry]


def chosen_name() -> str:
    return _chosen[0].name if _chosen else ""


def here() -> Path:
    """The folder that the command is about. Paths that were typed still start at the working directory."""
    return Path(_chosen[0].folder) if _chosen else Path.cwd()


def open_repository() -> "Repository":
    # Slow to import, and `--help` does not need it.
    from squid_bot.fleet.registry import Registry, names_of
    from squid_bot.fleet.repository import NoRepository, Repository, open_registered, require_no_overrides

    if _chosen:
        require_no_overrides("a repository cannot be chosen by its name")
        return open_registered(_chosen[0])
    try:
        return Repository(Path.cwd())
    except NoRepository:
        if known := Registry().all():
            raise NoRepository(
                f"{Path.cwd()} is not in a git repository; change to one, or begin with `squid-bot --repo NAME`, "
                f"where NAME is one of {names_of(known)}"
            ) from None
        raise


def everywhere() -> "Everywhere":
    from squid_bot.api.everywhere import Everywhere

    if _chosen:
        raise UsageError("give --all or --repo, not both")
    refuse_an_agent()
    return Everywhere()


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
