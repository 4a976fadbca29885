"""Decides which phones this process serves, and for whom, and keeps that up to date.

A phone has one server at a time on a box. It serves every repository that uses it, including those of another `up`, and
each other process stands by to take over.
"""

import fcntl
import os
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from squid_bot.api.following import Following, registered_names
from squid_bot.api.operator import Operator
from squid_bot.config.paths import FleetPaths
from squid_bot.errors import SquidError
from squid_bot.files import open_lock
from squid_bot.phone import users
from squid_bot.phone.users import User
from squid_bot.text import one_line

if TYPE_CHECKING:
    from squid_bot.phone.channel import Channel

LOOK_SECONDS = 2


@dataclass
class Party:
    """The repositories on one phone, by name."""

    operators: dict[str, Operator] = field(default_factory=dict)
    absent: dict[str, str] = field(default_factory=dict)  # with why each cannot be read


@dataclass
class _Served:
    party: Party
    channel: "Channel"
    ending: ExitStack


class Exchange:
    def __init__(self, following: Following, own: Callable[[], Iterable[Path]]) -> None:
        """`own` gives the folders of this process's repositories."""
        self._following = following
        self._own = own
        self._served: dict[str, _Served] = {}
        self._is_hurried: Callable[[], bool] = lambda: True
        self.faults: list[tuple[Operator, SquidError]] = []  # of its own repositories, at the last look

    @property
    def channels(self) -> list["Channel"]:
        return [served.channel for served in self._served.values()]

    def parties(self, joining: bool = False) -> dict[str, Party]:
        """By phone. Unless it is `joining`, the others do not learn of this process's repositories."""
        self.faults, left_out = [], {}
        own: dict[User, Operator] = {}
        for folder in self._own():
            try:
                operator = self._following.at(folder)
            except Exception as fault:
                left_out[folder] = one_line(str(fault))
                continue
            if operator.config.comms.in_use:
                own[User.of(operator)] = operator
            elif joining:
                users.forget(operator.paths.root.name)
        if not own:
            return {}
        present, absent = self._others(own, joining)
        for user, operator in own.items():
            if conflict := next(filter(None, map(user.conflict_with, (*present, *absent))), None):
                self.faults.append((operator, conflict))
            else:
                present[user] = operator
                if joining and user.server:
                    users.note(user)
        wanted = {user.phone for user in own if user in present}
        return {phone: _party(phone, present, absent, left_out) for phone in wanted}

    def _others(self, own: dict[User, Operator], tidying: bool) -> tuple[dict[User, Operator], dict[User, str]]:
        """Those that have used this process's servers, as their configs are now."""
        states, servers = {user.state for user in own}, {user.server for user in own}
        present, absent = dict[User, Operator](), dict[User, str]()
        for user in (it for it in users.all_users() if it.state not in states and it.server in servers):
            if user.needs_its_environment or any(it.needs_its_environment for it in own):
                absent[user] = "a variable names it"
                continue
            try:
                now = User.of(operator := self._following.at(Path(user.folder), is_anothers=True))
            except Exception as fault:
                if Path(user.folder).exists() or Path(user.folder) in registered_names():
                    absent[user] = one_line(str(fault))
                    continue
            else:
                if now.server and now.state == user.state:
                    present[now] = operator
                    continue
            if tidying:
                users.forget(user.state)
        return present, absent

    def look(self) -> None:
        parties = self.parties(joining=True)
        for phone, served in list(self._served.items()):
            if parties.get(phone) != served.party:
                self._served.pop(phone).ending.close()
        for phone, party in parties.items():
            try:
                if phone not in self._served:
                    self._serve(phone, party)
            except SquidError as fault:
                self.faults.append((next(iter(party.operators.values())), fault))

    def _serve(self, phone: str, party: Party) -> None:
        """Unless another process does."""
        from squid_bot.phone.channel import Channel  # a fleet with no phone does not pay for these imports
        from squid_bot.phone.service import serving

        with ExitStack() as stack:
            locks = [FleetPaths().phones / f"{phone}.lock", *(User.of(it).lock for it in party.operators.values())]
            if all(_has_taken(lock, stack) for lock in locks):
                channel = Channel(party.operators, party.absent)
                stack.enter_context(serving(channel, lambda: self._is_hurried()))
                self._served[phone] = _Served(party, channel, stack.pop_all())

    @contextmanager
    def running(self, is_hurried: Callable[[], bool], is_strict: bool) -> Iterator[None]:
        """If it `is_strict`, a mistake in the set-up is raised at the start. Otherwise it is logged."""
        ended = threading.Event()

        def keep_looking() -> None:
            while not ended.wait(LOOK_SECONDS):
                with suppress(SquidError, OSError):
                    self._log_faults()
                    self.look()

        looker = threading.Thread(target=keep_looking, daemon=True)
        try:
            self.look()
            if is_strict and self.faults:
                raise self.faults[0][1]
            looker.start()
            yield
        finally:
            ended.set()
            if looker.is_alive():
                looker.join(0.5 if is_hurried() else None)
            self._is_hurried = is_hurried
            while self._served:
                self._served.popitem()[1].ending.close()

    def _log_faults(self) -> None:
        for operator, fault in self.faults:
            operator.notebook.log_fault(f"its phone is not served: {fault}")


def _party(phone: str, present: dict[User, Operator], absent: dict[User, str], left_out: dict[Path, str]) -> Party:
    """A registered repository keeps its name. Any other that shares one gets the end of its state folder's too."""
    registered = registered_names()
    members = {user: it for user, it in present.items() if user.phone == phone}
    away = {Path(user.folder): why for user, why in absent.items() if user.phone == phone}
    away |= left_out if any(user.server for user in members) else {}
    usual = {user: registered.get(it.folder) or it.name_in_the_fleet for user, it in members.items()}
    party = Party(absent={registered.get(folder, folder.name): why for folder, why in away.items()})
    uses = Counter(name.casefold() for name in (*usual.values(), *party.absent))
    for user in sorted(members, key=lambda it: it.state):
        is_its_own = uses[usual[user].casefold()] == 1 or members[user].folder in registered
        party.operators[usual[user] if is_its_own else f"{usual[user]}-{user.state[-4:]}"] = members[user]
    return party


def _has_taken(path: Path, stack: ExitStack) -> bool:
    lock = open_lock(path)
    stack.callback(os.close, lock)
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        stack.callback(fcntl.flock, lock, fcntl.LOCK_UN)
        return True
    return False
