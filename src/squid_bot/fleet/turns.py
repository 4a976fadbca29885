"""One repository's subjects: what each does in its turn, and whom that wakes."""

from collections.abc import Callable, Collection

from squid_bot.checks.heads import in_snapshot
from squid_bot.checks.local_checks import LocalChecks
from squid_bot.clock import MINUTE
from squid_bot.errors import ServiceError
from squid_bot.fleet.chores import Chores
from squid_bot.fleet.loop_locks import INTEGRASE, PROMOTER, running_loops
from squid_bot.fleet.news import News
from squid_bot.fleet.pressure import PressureSampler
from squid_bot.fleet.reader import ForgeReader
from squid_bot.fleet.repository import Repository
from squid_bot.fleet.scheduler import Scheduler
from squid_bot.fleet.setbacks import Setbacks
from squid_bot.fleet.watching import Watched
from squid_bot.forge.model import Reading
from squid_bot.lazy import cached_property
from squid_bot.outlook import Outlook
from squid_bot.store.ledger import Event
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE
from squid_bot.store.subjects import Kind, Subject

READING, BASE, CHECKS, LAUNCH = map(Subject, (Kind.READING, Kind.BASE, Kind.CHECKS, Kind.LAUNCH))
SCREENING, MAIN, QUEUE, CHORES = map(Subject, (Kind.SCREENING, Kind.MAIN, Kind.QUEUE, Kind.CHORES))
AFTERMATH, STATUSES = map(Subject, (Kind.AFTERMATH, Kind.STATUSES))
_USE_A_READING_ONCE = (Kind.ISSUE, Kind.PR, Kind.MAIN)  # as they write to the forge
_NEED_NO_READING = (Kind.READING, Kind.CHECKS, Kind.STATUSES, Kind.CHORES, Kind.FLAKES, Kind.PRESSURE, Kind.CONFIG)


class RepositoryTurns:
    def __init__(
        self,
        repository: Repository,
        loops: Collection[str],
        show: Callable[[Event], None],
        watched: Watched | None = None,
    ) -> None:
        self._watched = watched
        self.repository = repository
        self.launches = PROMOTER in loops
        self.merges = INTEGRASE in loops
        self.only_pulls: Collection[int] | None = None
        self._store = store = repository.store
        self.news = News(store.ledger, repository.clock, show)
        self.setbacks = Setbacks(store, repository.clock, repository.paths.crash_file, self.news.tell_fault)
        self.scheduler = Scheduler(self, self.setbacks, repository.clock)
        self.reader = ForgeReader(repository, with_issues=self.launches, with_merges=self.merges)
        # Made here, before there is a second thread to make them twice.
        _ = self.launches and (repository.promoter, repository.launcher), self.merges and repository.integrase
        self._needs: dict[Subject, int] = {}  # the first reading that is of use to each

    def read_again(self) -> None:
        self.reader.is_wanted = True
        self.scheduler.wake(READING)

    def hear_the_bell(self) -> None:
        """A job has ended, or the owner has done something."""
        self.setbacks.cut_short(READING)
        self.scheduler.wake(
            *([CHECKS] if self._runs_checks else []), *(self._running_issues() if self._is_offline else ())
        )
        self.read_again()

    def is_ready(self, subject: Subject) -> bool:
        if subject.kind == Kind.PR and self.repository.integrase.merge_lock.is_about_to_be_taken:
            return False
        if subject.kind in _NEED_NO_READING or self._reading_for(subject):
            return True
        if subject.kind == Kind.ISSUE and subject.number in self.repository.launcher.permits:
            return True
        if self.reader.serial < max(1, self._needs.get(subject, 0)) and not self.reader.is_wanted:
            self.read_again()
        return self._is_offline and subject.kind in (Kind.ISSUE, Kind.LAUNCH)

    def take_turn(self, subject: Subject) -> Outlook:
        reading, events = self._reading_for(subject), self._store.ledger.news_from_this_thread
        outlook = Outlook(wrote=True)  # for all that is known, if it raises
        try:
            outlook = self._turn_of(subject, reading)
            return outlook
        finally:
            has_news = outlook.has_news or self._store.ledger.news_from_this_thread != events
            if subject.kind in _USE_A_READING_ONCE:
                used = reading.serial if reading else 0
                needs = 1 + (self.reader.serial if has_news or outlook.wrote else used)
                self._needs[subject] = max(needs, self._needs.get(subject, 0))
            if has_news and subject != READING:
                self.read_again()

    def notice_trouble(self, subject: Subject) -> None:
        """Others may have been waiting for it: for its worker, or for its place in the batch."""
        if subject == READING and self._is_offline:
            self.scheduler.wake(*([LAUNCH] if self.launches else []), *self._running_issues())
        elif subject.number:
            self.read_again()

    def _turn_of(self, subject: Subject, reading: Reading | None) -> Outlook:
        repository = self.repository
        match subject.kind:
            case Kind.READING:
                return self._read()
            case Kind.CHECKS if repository.local_checks:
                return self._checks_turn(repository.local_checks)
            case Kind.STATUSES:
                return self._statuses_turn()
            case Kind.ISSUE:
                return self._issue_turn(subject.number, reading)
            case Kind.LAUNCH:
                return self._launch_turn()
            case Kind.CHORES:
                return self._chores.take_turn()
            case Kind.CONFIG if self._watched:
                self._watched.refresh()
                return Outlook()
            case Kind.FLAKES:
                repository.flake_history.refresh_if_due()
                return Outlook(wake_at=repository.clock.now() + MINUTE)
            case Kind.PRESSURE:
                return self._pressure.take_turn()
        return self._turn_with(subject, reading) if reading else Outlook(True, repository.clock.now(), tentative=True)

    def _turn_with(self, subject: Subject, reading: Reading) -> Outlook:
        repository = self.repository
        match subject.kind:
            case Kind.BASE:
                repository.clone.track(reading.snapshot.base.name, reading.snapshot.base.tip)
                return Outlook()
            case Kind.SCREENING:
                return repository.integrase.screening_turn(reading)
            case Kind.AFTERMATH:
                return repository.promoter.aftermath.take_turn(reading)
            case Kind.MAIN:
                return repository.integrase.main_turn(reading)
            case Kind.PR:
                self.scheduler.wake(QUEUE)
                return repository.integrase.pull_turn(subject.number, reading)
        self.scheduler.wake(SCREENING)
        return repository.integrase.queue_turn(reading)

    def _read(self) -> Outlook:
        before, began_at = self.reader.latest, self.repository.clock.now()
        if reading := self.reader.read_if_due():
            if changed := self.reader.changed_since(before):
                self.setbacks.cut_short(*changed)
            if before and before.issues_fault and not reading.issues_fault:
                self.setbacks.cut_short(LAUNCH)
            self._wake_all(reading)
        return Outlook(wake_at=began_at + self.reader.seconds_to_next)

    def _wake_all(self, reading: Reading) -> None:
        repository, wake = self.repository, self.scheduler.wake
        if self.launches or repository.integrase.screener:
            wake(BASE)
        wake(*([CHECKS] if self._runs_checks else []), CHORES)
        ours = ([Kind.ISSUE] if self.launches else []) + ([Kind.PR] if self.merges else [])
        subjects = [it for it in (*self.scheduler.known(), *self.setbacks.subjects()) if it.kind in ours]
        if self.launches and not reading.issues_fault:
            numbers = {*reading.issues, *map(int, self._store.items.keys(LIVE))}
            subjects += [Subject(Kind.ISSUE, number) for number in sorted(numbers)]
        if self.merges:
            wake(SCREENING, MAIN)
            numbers_in_order = repository.integrase.in_order(reading)
            subjects = [*(Subject(Kind.PR, number) for number in numbers_in_order), *subjects]
        wake(*(it for it in subjects if self.only_pulls is None or it.number in self.only_pulls))
        wake(*([LAUNCH, AFTERMATH] if self.launches else []), *([QUEUE] if self.merges else []))
        self._needs = {subject: needs for subject, needs in list(self._needs.items()) if needs > reading.serial}

    def _checks_turn(self, checks: LocalChecks) -> Outlook:
        repository, reading = self.repository, self.reader.latest
        if not repository.is_hosted:
            heads = repository.heads_on_the_local_forge()
        elif reading:  # however old, so that jobs are collected during an outage
            heads = in_snapshot(reading.snapshot, repository.config.shepherd.verify_forks, self._store.pulls.on(LIVE))
        else:
            return Outlook(tentative=True)
        if not (self.merges or INTEGRASE in running_loops(repository.paths)):
            return checks.take_turn(heads)
        outlook = checks.take_turn(heads, repository.integrase.batching, repository.integrase.is_landing)
        if repository.status_posts:
            if outlook.has_news:  # a status that the forge declines must not make new ones wait
                self.setbacks.cut_short(STATUSES)
            self.scheduler.wake(STATUSES)
        return outlook

    def _statuses_turn(self) -> Outlook:
        posts, reading = self.repository.status_posts, self.reader.latest
        if posts is None or reading is None:
            return Outlook(tentative=posts is not None)
        heads = in_snapshot(reading.snapshot, self.repository.config.shepherd.verify_forks)
        try:
            return posts.take_turn(heads, [commit.sha for commit in reading.snapshot.base.commits])
        except Exception:
            self.reader.is_wanted = True  # at the next poll, for those that were heard before the fault
            raise

    def _issue_turn(self, number: int, reading: Reading | None) -> Outlook:
        promoter, permits = self.repository.promoter, self.repository.launcher.permits
        try:
            outlook = promoter.follow(number, reading) if reading else promoter.watch_without_the_forge(number)
            if number in permits and not self._is_offline:
                return promoter.launch(number, permits) or outlook
            return outlook
        finally:
            permits.pop(number, None)
            self.scheduler.wake(LAUNCH)

    def _launch_turn(self) -> Outlook:
        launcher = self.repository.launcher
        if not self._is_offline and (reading := self.reader.latest):
            if self.repository.promoter.lessons.propose_if_due(reading.issues.values(), self._store.items.on(LIVE)):
                self._needs[LAUNCH] = self.reader.serial + 1  # or it would propose them again
                self.read_again()
            return launcher.take_turn(lambda number: self.scheduler.wake(Subject(Kind.ISSUE, number)))
        fault = self.reader.issues_fault or self.setbacks.faults.get(READING)
        launcher.report_outage(str(fault), fault.retry_at if isinstance(fault, ServiceError) else None)
        if self.reader.issues_fault:  # merging goes on, so the reading itself does not back off
            self.read_again()
            raise self.reader.issues_fault
        return Outlook(tentative=True)

    def _reading_for(self, subject: Subject) -> Reading | None:
        reading = self.reader.latest
        if reading is None or reading.serial < self._needs.get(subject, 0) or READING in self.setbacks.faults:
            return None
        return None if subject.kind == Kind.ISSUE and reading.issues_fault else reading

    def _running_issues(self) -> list[Subject]:
        records = self._store.items.on(LIVE) if self.launches else ()
        return [Subject(Kind.ISSUE, record.issue) for record in records if record.state == IssueState.RUNNING]

    @property
    def _is_offline(self) -> bool:
        return READING in self.setbacks.faults or self.reader.issues_fault is not None

    @property
    def _runs_checks(self) -> bool:
        """On a hosted forge only the loop that merges does, so that no status is posted twice."""
        return self.repository.local_checks is not None and (self.merges or not self.repository.is_hosted)

    @property
    def first_in_a_pass(self) -> tuple[Subject, ...]:
        """So that the others see the checks that have ended. A hosted forge must first be asked which heads it has."""
        if not self._runs_checks:
            return (READING,)
        return (READING, CHECKS, STATUSES, READING) if self.repository.is_hosted else (CHECKS, READING)

    @cached_property
    def _chores(self) -> Chores:
        return Chores(self.repository, of_runs=self.launches, of_pulls=self.merges)

    @cached_property
    def _pressure(self) -> PressureSampler:
        return PressureSampler(self._store.database, self.repository.host, self.repository.clock)
