"""All of the box's repositories at once. One that cannot be read, or is slow, is named and delays no other."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from squid_bot.api.operator import Operator
from squid_bot.api.status import usage_of_the_box
from squid_bot.api.views import FleetUsage
from squid_bot.clock import Clock
from squid_bot.config.fleet_file import load_fleet_config
from squid_bot.config.paths import FleetPaths, StatePaths
from squid_bot.config.source import home
from squid_bot.errors import NotFound, SquidError, UsageError
from squid_bot.files import is_locked, read_if_there
from squid_bot.fleet.loop_locks import running_loops
from squid_bot.fleet.registry import Registration as Registration
from squid_bot.fleet.registry import Registry
from squid_bot.fleet.repository import open_registered, require_no_overrides
from squid_bot.forge.accounts import Accounts
from squid_bot.text import decoded, listing, one_line

T = TypeVar("T")
PATIENCE_SECONDS = 10
TOO_SLOW = f"it has not answered in {PATIENCE_SECONDS} s; its forge may be down"
MOST_AT_ONCE = 3  # more only fight over the interpreter. One that is slow stops counting
SLOW_SECONDS = 0.5


@dataclass(frozen=True)
class Answer(Generic[T]):
    name: str
    value: T | None = None
    error: str | None = None


class Everywhere:
    def __init__(self) -> None:
        require_no_overrides("--all cannot be used")
        self._accounts = Accounts()

    def registered(self) -> list[Registration]:
        if known := Registry().all():
            return known
        raise UsageError("no repository is registered; run `squid-bot repo add` in each")

    def open(self, entry: Registration) -> Operator:
        return Operator(open_registered(entry, self._accounts))

    def ask(self, query: Callable[[Operator], T]) -> list[Answer[T]]:
        return self.ask_by_name(lambda entry: query(self.open(entry)))

    def ask_by_name(self, query: Callable[[Registration], T]) -> list[Answer[T]]:
        known, answers, room = self.registered(), dict[str, Answer[T]](), threading.Semaphore(MOST_AT_ONCE)

        def answer(entry: Registration) -> None:
            answers[entry.name] = answer_of(entry, query)
            room.release()

        threads = [threading.Thread(target=answer, args=(entry,), daemon=True) for entry in known]
        for thread in threads:
            room.acquire(timeout=SLOW_SECONDS)
            thread.start()
        deadline = time.monotonic() + PATIENCE_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
        return [answers.get(entry.name) or Answer(entry.name, error=TOO_SLOW) for entry in known]

    def usage(self) -> FleetUsage:
        return usage_of_the_box(load_fleet_config().promoter, Clock())

    def with_question(self, question_id: int) -> str:
        """The name of the one repository where that is open."""
        answers = self.ask(lambda operator: any(it.id == question_id for it in operator.inbox.open()))
        names = [it.name for it in answers if it.value or it.error]
        if len(names) == 1 and not any(it.error for it in answers):
            return names[0]
        if not names:
            raise NotFound(f"there is no question {question_id}; `squid-bot inbox --all` lists the open ones")
        choices = listing((f"{name}/{question_id}" for name in names), 30)
        unread = "".join(f"\n{it.name} cannot be read: {it.error}" for it in answers if it.error)
        raise UsageError(f"which question {question_id}? Write {choices}{unread}")


def answer_of(entry: Registration, query: Callable[[Registration], T]) -> Answer[T]:
    try:
        return Answer(entry.name, query(entry))
    except Exception as fault:
        return Answer(entry.name, error=_as_the_daemon_says(explained(fault), entry))


def explained(fault: Exception) -> str:
    return one_line(str(fault) if isinstance(fault, SquidError) else f"{type(fault).__name__}: {fault}")


def _as_the_daemon_says(words: str, entry: Registration) -> str:
    paths = StatePaths(Path(home(), entry.state))
    is_spoken_for = running_loops(paths) or is_locked(FleetPaths().all_lock)
    complaint = decoded(read_if_there(paths.complaint)) if is_spoken_for else ""
    return complaint if words in complaint else words
