"""The main thread of `up`. It only schedules turns, listens for the bell, and prints the ledger."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from squid_bot.clock import MINUTE
from squid_bot.errors import NoRoom, ServiceError
from squid_bot.files import wait_until_unlocked
from squid_bot.fleet.loop_locks import holding
from squid_bot.fleet.repository import Repository
from squid_bot.fleet.turns import CHECKS, READING, RepositoryTurns
from squid_bot.forge.protocol import Denied
from squid_bot.git.clone import lock_of
from squid_bot.outlook import Outlook
from squid_bot.store.database import Unusable
from squid_bot.store.ledger import Event
from squid_bot.store.subjects import Kind, Subject

LISTEN_SECONDS = 0.1  # for the bell. The end of a turn is heard at once
FAREWELL_SECONDS = 3  # for turns that are going. What they leave undone, the next start does
PREDECESSOR_SECONDS = MINUTE  # for git commands that a killed fleet left running
FAULTS_BEFORE_GIVING_UP = 5  # with `until_idle` only; otherwise the daemon outlives any fault
SETTLING_PAUSES = (1, 2, 3, 4)  # in a single pass, while the forge works out what can merge
_IN_THE_BACKGROUND = (Kind.FLAKES, Kind.PRESSURE)


class Daemon:
    def __init__(self, repository: Repository, loops: Collection[str], show: Callable[[Event], None]) -> None:
        self._repository = repository
        self._loops = loops
        self._clock = repository.clock
        self.turns = RepositoryTurns(repository, loops, show)
        self.is_scheduling = False
        self.stopping = False  # set by a signal handler

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Refuses to run a loop that another process runs on this repository."""
        with holding(self._repository.paths, self._loops):
            self._repository.store.database.check()  # before a turn writes to a file that is damaged elsewhere
            yield

    def run(self, until_idle: bool = False, on_first_contact: Callable[[], object] | None = None) -> None:
        """A mistake that `on_first_contact` finds in the set-up ends it. An outage does not: boxes boot into one."""
        turns, bell = self.turns, self._repository.bell
        turns.reader.on_first_contact, self.is_scheduling = on_first_contact, True
        wait_until_unlocked(lock_of(self._repository.paths.clone), PREDECESSOR_SECONDS, lambda: self.stopping)
        heard, next_beat, flakes_at = bell.last_ring(), 0.0, self._clock.now() + MINUTE
        turns.hear_the_bell()
        turns.scheduler.wake(*[Subject(Kind.PRESSURE)] * (turns.launches and turns.merges))
        try:
            while not self.stopping:
                if heard != (heard := bell.last_ring()):
                    turns.hear_the_bell()
                    next_beat = 0
                if self._clock.awake() >= next_beat:
                    next_beat = self._clock.awake() + 1
                    self._beat()
                if turns.merges and self._clock.now() >= flakes_at:
                    flakes_at = float("inf")
                    turns.scheduler.wake(Subject(Kind.FLAKES))
                turns.scheduler.start_due_turns()
                self._give_up_if_hopeless(until_idle)
                turns.news.show()
                if until_idle and turns.scheduler.is_idle(_IN_THE_BACKGROUND) and heard == bell.last_ring():
                    break
                turns.scheduler.wait(LISTEN_SECONDS)
        finally:
            turns.scheduler.let_turns_end(FAREWELL_SECONDS)
        turns.news.show()

    def one_pass(self) -> Outlook:
        """One reading, and a turn for each subject, in this thread. Faults are in `turns.setbacks`."""
        turns = self.turns
        turns.setbacks.apply_answers()
        turns.setbacks.cut_short()
        turns.reader.is_wanted, turns.reader.watches = True, False
        for subject in (*[CHECKS] * bool(self._repository.local_checks), READING):
            turns.scheduler.run_now(subject)
        turns.scheduler.run_in_order()
        return turns.scheduler.outlook()

    def once(self, on_first_contact: Callable[[], object] | None = None) -> None:
        """A pass, and then as many as it takes to see through the merges that it began. Raises an outage."""
        self.turns.reader.on_first_contact = on_first_contact
        self.one_pass()
        try:
            if self.turns.merges and READING not in self.turns.setbacks.faults:
                self._see_merges_through()
        finally:
            self.turns.only_pulls = None
        for subject, fault in self.turns.setbacks.faults.items():
            if subject == READING or isinstance(fault, ServiceError | Unusable):
                raise fault
        if self.turns.merges and self._repository.integrase.denial:
            raise self._repository.integrase.denial

    def _see_merges_through(self) -> None:
        integrase, ledger = self._repository.integrase, self._repository.store.ledger
        self.turns.only_pulls = numbers = integrase.on_their_way()
        pauses = list(SETTLING_PAUSES)
        while integrase.is_screening or (pauses and numbers & integrase.on_their_way()):
            integrase.wait_for_the_trials()
            last_event = ledger.last_id()
            self.one_pass()
            if any(event.kind == "merged" for event in ledger.after(last_event)):
                pauses = list(SETTLING_PAUSES)
            elif not integrase.is_screening and ledger.last_id() == last_event and pauses:
                self._clock.sleep(pauses.pop(0) * bool(numbers & integrase.unsettled))

    def _beat(self) -> None:
        """Shows `status` that this thread is alive, and takes up answers about setbacks."""
        with suppress(OSError, NoRoom):
            for loop in self._loops:
                os.utime(self._repository.paths.loop_lock(loop))
            self.turns.scheduler.wake(*self.turns.setbacks.apply_answers())

    def _give_up_if_hopeless(self, until_idle: bool) -> None:
        setbacks = self.turns.setbacks
        for subject, fault in list(setbacks.faults.items()):
            is_outage = subject == READING or (isinstance(fault, ServiceError) and not subject.number)
            is_hopeless = isinstance(fault, NoRoom) or (is_outage and subject.kind not in _IN_THE_BACKGROUND)
            is_passing = isinstance(fault, ServiceError) and not isinstance(fault, Denied)
            is_a_mistake = subject == READING and self.turns.reader.on_first_contact is not None and not is_passing
            has_lasted = until_idle and is_hopeless and setbacks.count(subject) >= FAULTS_BEFORE_GIVING_UP
            if isinstance(fault, Unusable) or is_a_mistake or has_lasted:
                raise fault
