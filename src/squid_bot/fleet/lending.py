"""`squid-bot worker`: lends this box to each repository that it can reach. One that it cannot delays no other."""

import asyncio
import signal
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from squid_bot.cluster.room import Room
from squid_bot.errors import ServiceError, SquidError, UsageError
from squid_bot.fleet.cluster import NO_ADDRESS, check_cluster, worker_for
from squid_bot.fleet.preflight import check_agents, check_agents_scripts
from squid_bot.fleet.repository import Repository
from squid_bot.text import one_line

if TYPE_CHECKING:
    from squid_bot.cluster.worker import FleetWorker

T = TypeVar("T")
RETRY_SECONDS = 30


@dataclass
class Lending:
    candidates: Mapping[str, Callable[[], Repository]]  # what opens each, by name
    host: str
    runs: int | None  # by default, the largest `max_workers` among them
    say: Callable[[str], None]
    dry_run: bool = False

    def __post_init__(self) -> None:
        self._room = Room()
        self._hopeful = set(self.candidates)  # all but those that have failed, or have no [temporal]
        self._faults: dict[str, Exception] = {}
        self._stopped = asyncio.Event()

    def run(self) -> None:
        """Until it is stopped. Raises if not one can be served."""
        asyncio.run(self._serve_all())
        if not self._hopeful:
            faults = [fault for _, fault in sorted(self._faults.items())]
            outages = [it for it in faults if isinstance(it, ServiceError)]  # after which a service starts it again
            raise next(iter(outages or faults), UsageError(NO_ADDRESS))

    async def _serve_all(self) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._stopped.set)
        await asyncio.gather(*map(self._keep_serving, self.candidates))

    async def _keep_serving(self, name: str) -> None:
        while not self._stopped.is_set():
            try:
                await self._serve(name)
                return
            except Exception as fault:
                self._note(name, fault)
            if self.dry_run:
                return
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._stopped.wait(), RETRY_SECONDS)

    async def _serve(self, name: str) -> None:
        repository = await self._unless_stopped(self.candidates[name])
        if repository is None:
            return
        if repository.config.temporal.address is None:
            self._give_up(name)
        elif worker := await self._unless_stopped(partial(self._prepare, name, repository)):
            self._hopeful.add(name)
            await worker.serve(self._stopped)

    def _prepare(self, name: str, repository: Repository) -> "FleetWorker | None":
        check_cluster(repository)
        check_agents(repository)
        check_agents_scripts(repository)
        runs = self.runs or max(1, repository.config.promoter.max_workers)
        if self.dry_run:
            self._say_of(name, f"{self.host} would take {runs} at once from {repository.config.temporal.address}.")
            return None
        return worker_for(repository, self.host, runs, self._room, partial(self._say_of, name))

    async def _unless_stopped(self, call: Callable[[], T]) -> T | None:
        """In a thread that nobody waits for at the exit, since a remote may take minutes to fail."""
        future = Future[T]()
        future.set_running_or_notify_cancel()

        def run() -> None:
            try:
                future.set_result(call())
            except Exception as fault:
                future.set_exception(fault)

        threading.Thread(target=run, daemon=True).start()
        result, stopped = asyncio.wrap_future(future), asyncio.ensure_future(self._stopped.wait())
        either: list[asyncio.Future[Any]] = [result, stopped]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        stopped.cancel()
        return None if result.cancel() else result.result()

    def _note(self, name: str, fault: Exception) -> None:
        if len(self.candidates) > 1 and str(fault) != str(self._faults.get(name)):
            words = str(fault) if isinstance(fault, SquidError) else f"{type(fault).__name__}: {fault}"
            self._say_of(name, f"is left out: {one_line(words)}")
        self._faults[name] = fault
        self._give_up(name)

    def _give_up(self, name: str) -> None:
        self._hopeful.discard(name)
        if not self._hopeful:
            self._stopped.set()

    def _say_of(self, name: str, line: str) -> None:
        self.say(f"{name}: {line}" if len(self.candidates) > 1 else line)
