"""Printing. Everything passes through here, so no stored text can send the terminal a command."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

import click
import msgspec

from squid_bot.clock import local_time
from squid_bot.text import decoded, one_line, printable

if TYPE_CHECKING:
    from squid_bot.api.everywhere import Answer
    from squid_bot.api.views import Event

T = TypeVar("T")
_COLOURS = {
    "green": ("merged", "issue-merged", "main-green", "resumed"),
    "yellow": ("needs-fix", "paused", "waiting-on-main", "blocked"),
    "red": ("fault", "stuck", "main-red"),
    "magenta": ("asked",),
}


def say(text: str = "", colour: str | None = None, bold: bool = False) -> None:
    text = printable(text)
    styled = (colour or bold) and not os.environ.get("NO_COLOR")
    click.echo(click.style(text, fg=colour, bold=bold or None) if styled else text)


def say_json(value: object) -> None:
    click.echo(msgspec.json.format(msgspec.json.encode(value)))


def say_either(as_json: bool, value: object, text: str) -> None:
    if as_json:
        say_json(value)
    else:
        say(text)


def say_patch(number: int, patch: bytes, as_json: bool) -> None:
    if as_json:
        say_json({"number": number, "diff": decoded(patch)})
    elif sys.stdout.isatty():
        say(decoded(patch))
    else:  # byte for byte, for `git apply`
        click.echo(patch)


def say_each(answers: "Sequence[Answer[T]]", say_one: Callable[[T], None]) -> None:
    """What a command says of each repository, under its name."""
    for position, answer in enumerate(answers):
        say(("\n" if position else "") + answer.name, "cyan", bold=True)
        if answer.value is None:
            say(answer.error or "", "red")
        else:
            say_one(answer.value)


def each_as_json(answers: "Sequence[Answer[T]]") -> dict[str, object]:
    """One that could not be read has nothing but its name and an `error`."""
    each = ({"name": it.name, "error": it.error} | (msgspec.to_builtins(it.value) or {}) for it in answers)
    return {"repositories": list(each)}


def say_event(event: "Event", pattern: str = "%H:%M:%S", repository: str = "") -> None:
    colour = next((colour for colour, kinds in _COLOURS.items() if event.kind in kinds), None)
    say(f"{local_time(event.at, pattern)}  {repository and f'{repository}: '}{event.message}", colour)


def say_table(rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Aligned columns, a row to a line, so that grep and cut work on it."""
    cells = [[one_line(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        say(indent + "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def title_width() -> int:
    return max(30, shutil.get_terminal_size().columns // 3) if sys.stdout.isatty() else 60
