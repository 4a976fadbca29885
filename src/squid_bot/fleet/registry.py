"""The repositories of this box's fleet, by name."""

import re
from contextlib import AbstractContextManager
from pathlib import Path

import msgspec
from msgspec import Struct

from squid_bot.config.paths import FleetPaths
from squid_bot.errors import NotFound, UsageError
from squid_bot.files import locked, read_if_there, write_atomically
from squid_bot.jobs.bell import Bell
from squid_bot.text import listing

EVERY = "all"  # on the phone, in place of a name
NAME = r"(?!\d+\b(?![\w.-]))[A-Za-z0-9][A-Za-z0-9_.-]{0,49}"  # never a bare number, which could be a question's


class Registration(Struct, frozen=True):
    name: str
    folder: str
    identity: str
    state: str  # its folder in SQUID_BOT_HOME
    commit: str = ""  # one that it had, by which it is known again if it is moved


class Registry:
    def __init__(self) -> None:
        self._paths = FleetPaths()

    def all(self) -> list[Registration]:
        try:
            return msgspec.json.decode(read_if_there(self._paths.registry) or b"[]", type=list[Registration])
        except msgspec.DecodeError as error:
            remedy = "delete it, and run `squid-bot repo add` in each repository"
            raise UsageError(f"{self._paths.registry} is damaged ({error}); {remedy}") from None

    def named(self, name: str) -> Registration:
        known = self.all()
        if found := next((it for it in known if it.name.casefold() == name.strip().casefold()), None):
            return found
        choices = f"choose from {names_of(known)}" if known else "`squid-bot repo add` registers one"
        raise NotFound(f"there is no repository named {name!r}; {choices}")

    def name_of(self, identity: str) -> str | None:
        return next((it.name for it in self.all() if it.identity == identity), None)

    def changing(self) -> AbstractContextManager[int]:
        return locked(self._paths.registry.with_suffix(".lock"))

    def keep(self, registrations: list[Registration]) -> None:
        """Call while `changing`."""
        in_order = sorted(registrations, key=lambda it: it.name.casefold())
        write_atomically(self._paths.registry, msgspec.json.format(msgspec.json.encode(in_order)))
        Bell(self._paths.launch_bell).ring()

    def remove(self, name: str) -> Registration:
        """Its state stays."""
        with self.changing():
            leaving = self.named(name)
            self.keep([it for it in self.all() if it != leaving])
        return leaving


def names_of(registrations: list[Registration]) -> str:
    return listing((it.name for it in registrations), 30)


def usual_name(folder: Path) -> str:
    name = re.sub(r"[^A-Za-z0-9_.-]+", "-", folder.name.removesuffix(".git")).strip("-._")[:40]
    return name if is_a_name(name) else f"repo-{name}".rstrip("-")


def is_a_name(name: str) -> bool:
    return re.fullmatch(NAME, name) is not None and name.casefold() != EVERY
