"""The repositories that the page shows: one, or all of the box's. Each follows its config."""

import threading
from collections import defaultdict
from pathlib import Path

from squid_bot.api.following import Following, registered_names
from squid_bot.errors import NotFound
from squid_bot.text import listing
from squid_bot.web.reader import Reader


class Repositories:
    def __init__(self, following: Following, only: dict[Path, str] | None, web_url: str | None) -> None:
        """`only` is the one repository's name, by its folder. None is all that are registered, now or later."""
        self.web_url = web_url
        self.are_all = only is None
        self._following = following
        self._only = only
        self._readers: dict[Path, Reader] = {}
        self._locks = defaultdict[Path, threading.Lock](threading.Lock)

    def names(self) -> list[str]:
        return list(self._by_folder().values())

    def named(self, name: str) -> Reader:
        folder = next((folder for folder, it in self._by_folder().items() if it == name), None)
        if folder is None:
            others = "" if self.are_all else "; `squid-bot web --all` shows every registered repository"
            raise NotFound(f"this page shows {listing(self.names(), 30) or 'nothing'}, and not {name}{others}")
        with self._locks[folder]:
            operator = self._following.at(folder, is_anothers=self.are_all)
            if folder not in self._readers or self._readers[folder].operator is not operator:
                self._readers[folder] = Reader(operator)
            return self._readers[folder]

    def _by_folder(self) -> dict[Path, str]:
        return registered_names() if self._only is None else self._only
