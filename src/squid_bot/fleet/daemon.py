"""The main thread of `up`. It only schedules turns, listens for the bell, and prints the ledger."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress

from squid_bot.clock import MINUTE
from squid_bot.errors import NoRoom, ServiceError
from squid_bot.files import wait_until_unlocked
from squid_bot.fleet.loop_locks import holding
from squid_bot.fleet.repository import Repository
from squid_bot.fleet.turns import LAUNCH, READING, RepositoryTurns
from squid_bot.fleet.watching import Watched
from squid_bot.forge.protocol import Denied
from squid_bot.git.clone import lock_of
from squid_bot.outlook import Outlook
from squid_bot.store.database import Unusable
from squid_bot.store.ledger import Event
from squid_bot.store.subjects import Kind, Subject

LISTEN_SECONDS = 0.1  # for the bell. The end of a turn is heard at once
LONGEST_REST_SECONDS = 5  # well within the silence after which `status` says that it has not been heard from
FAREWELL_SECONDS = 3  # for turns that are going. What they leave undone, the next start does
PREDECESSOR_SECONDS = MINUTE  # for git commands that a killed fleet left running
FAULTS_BEFORE_GIVING_UP = 5  # with `until_idle` only; otherwise the daemon outlives any fault
SETTLING_PAUSES = (1, 2, 3, 4)  # in a single pass, while the forge works out what can merge
_IN_THE_BACKGROUND = (Kind.FLAKES, Kind.PRESSURE)


class Daemon:
    def __init__(
        self,
        repository: Repository,
        loops: Collection[str],
        show: Callable[[Event], None],
        watched: Watched | None = None,
    ) -> None:
        self._watched = watched
        self._heard = (b"", b"")  # the last rings of its own bell, and of the one for launches
        self._repository = repository
        self._last_launch_ring = b""
        self._loops = loops
        self._clock = repository.clock
        self.turns = RepositoryTurns(repository, loops, show, watched)
        self.is_scheduling = False
        self.stopping = False

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Refuses to run a loop that another process runs on this repository."""
        with holding(self._repository.paths, self._loops):
            self._repository.store.database.check()  # before a turn writes to a file that is damaged elsewhere
            yield

    def run(
        self,
        until_idle: bool = False,
        on_first_contact: Callable[[], object] | None = None,
        idle_poll_seconds: Callable[[], float | None] = lambda: None,
    ) -> None:
        """A mistake that `on_first_contact` finds in the set-up ends it. An outage does not: boxes boot into one.

        It also ends, between turns, once its config has a successor. Given `idle_poll_seconds`, it leaves the listening
        to another thread, which calls `stir`.
        """
        turns, scheduler = self.turns, self.turns.scheduler
        turns.reader.on_first_contact, self.is_scheduling = on_first_contact, True
        wait_until_unlocked(lock_of(self._repository.paths.clone), PREDECESSOR_SECONDS, lambda: self.stopping)
        self._heard, next_beat, flakes_at = self._rings(), 0.0, self._clock.now() + MINUTE
        turns.hear_the_bell()
        if turns.launches and turns.merges:
            scheduler.wake(Subject(Kind.PRESSURE))
        try:
            while not self.stopping and not (self._is_outdated and scheduler.is_at_rest):
                if self._hear_the_bells() or self._clock.awake() >= next_beat:
                    next_beat = self._clock.awake() + 1
                    self._beat()
                if turns.merges and self._clock.now() >= flakes_at:
                    flakes_at = float("inf")
                    scheduler.wake(Subject(Kind.FLAKES))
                scheduler.start_due_turns()
                self._give_up_if_hopeless(until_idle)
                turns.news.show()
                if until_idle and scheduler.is_idle(_IN_THE_BACKGROUND) and self._heard[0] == self._rings()[0]:
                    break
                self._wait(idle_poll_seconds())
        finally:
            scheduler.let_turns_end(FAREWELL_SECONDS)
        turns.news.show()

    def stop(self) -> None:
        """It takes no lock, so a signal handler may call it."""
        self.stopping = True

    def stir(self) -> None:
        if self.stopping or self._rings() != self._heard:
            self.turns.scheduler.stir()

    @property
    def _is_outdated(self) -> bool:
        return self._watched is not None and self._watched.repository is not self._repository

    def _rings(self) -> tuple[bytes, bytes]:
        """What other repositories launch matters only to one with work that waits."""
        is_waiting = self.turns.launches and self._repository.launcher.has_work_waiting
        return self._repository.bell.last_ring(), self._repository.shares.bell.last_ring() if is_waiting else b""

    def _hear_the_bells(self) -> bool:
        """Whether its own has rung."""
        before, self._heard = self._heard, self._rings()
        if self._heard[1] not in (b"", self._last_launch_ring):
            self._last_launch_ring = self._heard[1]
            self.turns.scheduler.wake(LAUNCH)
        if has_rung := self._heard[0] != before[0]:
            self.turns.hear_the_bell()
        return has_rung

    def _wait(self, idle_poll_seconds: float | None) -> None:
        if idle_poll_seconds is None:
            self.turns.scheduler.wait(LISTEN_SECONDS)
        elif self._rings() == self._heard and not self.stopping:  # a stir just before the turns began was lost
            self.turns.reader.idle_seconds = idle_poll_seconds
            self.turns.scheduler.rest(LISTEN_SECONDS, LONGEST_REST_SECONDS)

    def one_pass(self) -> Outlook:
        """One reading, and a turn for each subject, in this thread. Faults are in `turns.setbacks`."""
        turns = self.turns
        turns.setbacks.apply_answers()
        turns.setbacks.cut_short()
        turns.reader.is_wanted, turns.reader.watches = True, False
        for subject in turns.first_in_a_pass:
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
        """Shows `status` that this thread is alive, takes up answers about setbacks, and looks at the config."""
        with suppress(OSError, NoRoom):
            for loop in self._loops:
                os.utime(self._repository.paths.loop_lock(loop))
            self.turns.scheduler.wake(*self.turns.setbacks.apply_answers())
            if self._watched and not self._is_outdated and self._watched.is_due():
                self.turns.scheduler.wake(Subject(Kind.CONFIG))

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
