"""Which repository a request is about, for a front end that is started once and in any folder."""

from pathlib import Path

from squid_bot.api.assistant import Assistant
from squid_bot.box.status import read_box
from squid_bot.config.source import find_config
from squid_bot.config.supervisor import load_host_settings
from squid_bot.errors import NotFound, UsageError
from squid_bot.fleet.registry import Registration, Registry, names_of
from squid_bot.fleet.repository import NoRepository, Repository, has_overrides, open_registered, require_no_overrides
from squid_bot.forge.accounts import Accounts

BUSIEST_SECONDS = 1


class Reach:
    """A repository is opened afresh for each request, so its config is always the current one."""

    def __init__(self, folder: Path, only: str = "") -> None:
        """`only` is the name of a registered repository, which puts all others out of reach."""
        self._folder = folder
        self._only = only
        self._accounts = Accounts()

    def names(self) -> list[str]:
        return [self._only] if self._only else [entry.name for entry in Registry().all()]

    def assistant_for(self, name: str | None) -> Assistant:
        return Assistant(self._repository(name))

    def box(self, name: str | None) -> dict[str, object]:
        """It needs no repository, but one may have limits of its own."""
        settings = self._repository(name).host if name else load_host_settings(find_config(str(self._folder)))
        return read_box(settings, sample_seconds=BUSIEST_SECONDS).as_dict()

    def _repository(self, name: str | None) -> Repository:
        if self._only and name and name.casefold() != self._only.casefold():
            raise NotFound(f"only {self._only} can be reached from here; leave `repo` out")
        known, name = Registry().all(), name or self._only
        if name:
            require_no_overrides("a repository cannot be chosen by its name")
        if known and not has_overrides():
            return open_registered(Registry().named(name) if name else self._implied(known), self._accounts)
        here = self._here()
        if here is None:
            raise NoRepository("no repository is registered; run `squid-bot init` or `squid-bot repo add` in one")
        if name and name.casefold() != here.name.casefold():
            raise NotFound(f"there is no repository named {name!r}; leave `repo` out to mean {here.name}")
        return here

    def _implied(self, known: list[Registration]) -> Registration:
        """Work that was meant for a project with no fleet must not land in another's."""
        here = self._here()
        if here is None and len(known) == 1:
            return known[0]
        if entry := next((it for it in known if here and it.identity == here.identity), None):
            return entry
        or_add = f", or register {here.name} by running `squid-bot repo add` in it" if here else ""
        raise UsageError(f"which repository? Give `repo` as one of {names_of(known)}{or_add}")

    def _here(self) -> Repository | None:
        try:
            return Repository(self._folder, accounts=self._accounts)
        except NoRepository:
            return None
