"""`up --all`: every registered repository in one process. Each has a thread, so that none can hold up another."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from squid_bot.clock import Clock
from squid_bot.config.fleet_file import load_fleet_config
from squid_bot.config.paths import FleetPaths, StatePaths
from squid_bot.config.source import home
from squid_bot.errors import Refused, SquidError
from squid_bot.files import is_locked, locked, write_atomically
from squid_bot.fleet.loop_locks import PROMOTER
from squid_bot.fleet.member import Member
from squid_bot.fleet.preflight import check_ready
from squid_bot.fleet.registry import Registration, Registry
from squid_bot.fleet.repository import Repository, open_registered
from squid_bot.fleet.shares import Shares
from squid_bot.fleet.watching import Watched, require_no_strangers_config
from squid_bot.forge.accounts import Accounts
from squid_bot.jobs.bell import Bell
from squid_bot.store.ledger import Event
from squid_bot.text import one_line

LISTEN_SECONDS = 0.1
RETRY_SECONDS = 10  # for a repository that cannot be served
FAREWELL_SECONDS = 5
IDLE_POLL_SECONDS_EACH = 3  # idle repositories share one pace of polling, so that twenty cost little more than one
LONGEST_IDLE_POLL_SECONDS = 60
Show = Callable[[str, Event], None]


class _Keeper(threading.Thread):
    """Serves one repository, and tries again for as long as that cannot be done."""

    def __init__(self, entry: Registration, accounts: Accounts, show: Show, until_idle: bool) -> None:
        super().__init__(name=entry.name, daemon=True)
        self.entry = entry
        self.member: Member | None = None
        self.fault: Exception | None = None
        self.idle_poll_seconds = 0.0
        self._accounts = accounts
        self._last_opened: Repository | None = None
        self._show = partial(show, entry.name)
        self._until_idle = until_idle
        self._stopped = threading.Event()
        self._paths = StatePaths(Path(home(), entry.state))

    def run(self) -> None:
        while not self._stopped.is_set():
            try:
                self._serve()
                return
            except Exception as fault:
                self._note(fault)
            if self._until_idle:
                return
            self._stopped.wait(RETRY_SECONDS)

    def _serve(self) -> None:
        self.member = member = Member(self._open(), self._show, shares_the_process=True)
        member.stopping, member.idle_poll_seconds = self._stopped.is_set(), self.idle_poll_seconds
        member.serve(self._until_idle, self._on_first_contact)

    def _open(self) -> Repository:
        repository = open_registered(self.entry, self._accounts)
        if self.fault:
            require_no_strangers_config(repository, self._last_opened)
        self._last_opened = repository
        return repository

    def _on_first_contact(self, repository: Repository) -> None:
        check_ready(repository)
        repository.forge.prepare(repository.config.promoter.tiers)
        self.fault = None
        self._say("serving", f"working on {repository.identity}, on {repository.forge.name}")

    def _note(self, fault: Exception) -> None:
        words = one_line(str(fault) if isinstance(fault, SquidError) else f"{type(fault).__name__}: {fault}")
        if str(fault) != str(self.fault):
            self._say("fault", f"is left out: {words}")
        self.member, self.fault = None, fault
        with suppress(OSError, SquidError):
            if not is_locked(self._paths.loop_lock(PROMOTER)):  # or another daemon has it, and speaks for it
                self._paths.root.mkdir(mode=0o700, exist_ok=True)
                write_atomically(self._paths.complaint, f"it is left out: {words}".encode())
                Shares(self._paths, load_fleet_config().promoter, Clock()).give_up_claim()

    def _say(self, kind: str, message: str) -> None:
        self._show(Event(0, time.time(), kind, None, message, {}))

    def stir(self, idle_poll_seconds: float) -> None:
        self.idle_poll_seconds = idle_poll_seconds
        if member := self.member:
            member.idle_poll_seconds = idle_poll_seconds
            if member.daemon:
                member.daemon.stir()

    def stop(self) -> None:
        self._stopped.set()
        if member := self.member:
            member.stop()
        self.stir(self.idle_poll_seconds)


class Fleet:
    def __init__(self, show: Show) -> None:
        self.stopping = False
        self._show = show
        self._paths = FleetPaths()
        self.accounts = Accounts()
        self._keepers: dict[Registration, _Keeper] = {}
        self._leaving: list[_Keeper] = []

    @contextmanager
    def alone(self) -> Iterator[None]:
        if is_locked(self._paths.all_lock):
            raise Refused("`squid-bot up --all` is already running on this box; see `squid-bot status --all`")
        with locked(self._paths.all_lock):
            yield

    def stop(self) -> None:
        self.stopping = True

    def watched(self) -> list[Watched]:
        members = (keeper.member for keeper in list(self._keepers.values()))
        return [member.watched for member in members if member]

    @property
    def faults(self) -> dict[str, Exception]:
        """Of the repositories that are left out."""
        return {entry.name: keeper.fault for entry, keeper in self._keepers.items() if keeper.fault}

    def run(self, until_idle: bool) -> None:
        """This thread only listens for the box's bell, and passes it on."""
        bell, heard, wanted = Bell(self._paths.any_bell), None, Registry().all()
        self._paths.any_bell.touch()
        self._give_each_a_moment(wanted)
        try:
            while not self.stopping:
                if heard != (heard := bell.last_ring()) or self._leaving:
                    with suppress(SquidError):  # a damaged list takes no repository away
                        wanted = Registry().all()
                    self._follow(wanted, until_idle)
                if until_idle and not any(keeper.is_alive() for keeper in self._keepers.values()):
                    break
                time.sleep(LISTEN_SECONDS)
        finally:
            self._stop_all()

    def _give_each_a_moment(self, wanted: list[Registration]) -> None:
        """Or the first to have read its forge would take every worker, whatever is urgent elsewhere."""
        caps = load_fleet_config().promoter
        for entry in wanted:
            paths = StatePaths(Path(home(), entry.state))
            if not is_locked(paths.loop_lock(PROMOTER)):
                Shares(paths, caps, Clock()).claim_the_start()

    def _follow(self, wanted: list[Registration], until_idle: bool) -> None:
        for entry in self._keepers.keys() - set(wanted):
            self._leaving.append(self._keepers.pop(entry))
            self._leaving[-1].stop()
            self._show(entry.name, Event(0, time.time(), "left", None, "has left the fleet", {}))
        self._leaving = [keeper for keeper in self._leaving if keeper.is_alive()]
        idle_poll_seconds = min(IDLE_POLL_SECONDS_EACH * (len(wanted) - 1), LONGEST_IDLE_POLL_SECONDS)
        for entry in wanted:
            if entry not in self._keepers and all(it.entry.state != entry.state for it in self._leaving):
                self._keepers[entry] = _Keeper(entry, self.accounts, self._show, until_idle)
                self._keepers[entry].start()
        for keeper in self._keepers.values():
            keeper.stir(idle_poll_seconds)

    def _stop_all(self) -> None:
        deadline = time.monotonic() + FAREWELL_SECONDS
        for keeper in self._keepers.values():
            keeper.stop()
        for keeper in self._keepers.values():
            keeper.join(max(0, deadline - time.monotonic()))
