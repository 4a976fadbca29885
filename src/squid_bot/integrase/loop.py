"""One pass of integrase: observe, decide, apply."""

from collections.abc import Callable, Collection
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.trials import Trials, verify_commands
from squid_bot.clock import DAY, HOUR, Clock
from squid_bot.config.schema import Config
from squid_bot.errors import Refused, ServiceError, SquidError
from squid_bot.forge.model import PullRequest
from squid_bot.forge.protocol import Denied, Forge, Stale
from squid_bot.git.clone import Clone
from squid_bot.integrase.deadlines import Deadlines
from squid_bot.integrase.decisions import (
    MERGEABILITY_UNKNOWN,
    SCREENED,
    SCREENING,
    Decision,
    Merge,
    NeedsFix,
    Release,
    Wait,
)
from squid_bot.integrase.effects import Effects
from squid_bot.integrase.facts import Facts
from squid_bot.integrase.fixers import Fixers
from squid_bot.integrase.lazy_digests import LazyDigests
from squid_bot.integrase.observer import PullObserver, Reading
from squid_bot.integrase.policy import after_refusal, awaiting_screening, decide, plan
from squid_bot.integrase.records import KEEP_RECORDS, PullRecords
from squid_bot.integrase.recovery.culprit import CulpritFinder
from squid_bot.integrase.recovery.remedies import Remedies
from squid_bot.integrase.recovery.reruns import MainReruns
from squid_bot.integrase.recovery.watch import MainWatch
from squid_bot.integrase.screening.screener import Screener
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import Refusal
from squid_bot.store.store import LIVE, Store

MERGE_PAUSES = (0, 1, 2, 3, 4)  # seconds before each reading, while mergeability is unknown or the base keeps moving
RETRY_SECONDS = 30
OVERDUE_RETRY_SECONDS = 600


class Integrase:
    name = "integrase"

    def __init__(
        self, config: Config, forge: Forge, store: Store, clone: Clone, jobs: CheckJobs, fixers: Fixers, clock: Clock
    ) -> None:
        self._store = store
        self._clock = clock
        self._fixers = fixers
        verify, digests = verify_commands(config, forge.runs_checks_here), LazyDigests(forge, store, config, clock)
        trials = Trials("screening", config, jobs, store, clock)
        self.screener = Screener(verify, trials, clone, store, clock) if verify else None
        self._observer = PullObserver(config, forge, store, clone, digests, self.screener, clock)
        reruns = MainReruns(config.shepherd, forge, store, clock)
        remedies = Remedies(config, forge, store, clone)
        finder = CulpritFinder(verify, Trials("recovery", config, jobs, store, clock), clone)
        self._main_watch = MainWatch(config.shepherd, forge, store, digests, reruns, finder, remedies, clock)
        self._effects = Effects(forge, store)
        self._deadlines = Deadlines(forge, store, clock)
        self._records = PullRecords(forge, store, self._deadlines, clock)
        self._pruned_at: float | None = None

    @property
    def faults(self) -> list[SquidError]:
        """Those that the last pass met with single pull requests, and went on from."""
        return self._observer.faults

    def plan(self) -> list[tuple[PullRequest, Decision]]:
        """What a pass would do now, without doing it."""
        self.faults.clear()
        reading = self._observer.read()
        return plan(reading.prs, reading.facts)

    def tick(self, only: Collection[int] | None = None) -> Outlook:
        """A pass over every pull request, or just over some."""
        self.faults.clear()
        self._deadlines.discount_sleep()
        self._keep_house()
        if self.screener:
            self.screener.collect()
        reading = self._read()
        if self._apply_answers(reading):
            reading = self._read()
        facts, screening = self._screen(reading)
        outlooks = [screening, self._guarded(lambda: self._main_watch.tend(facts))]
        planned = [(pr, decision) for pr, decision in plan(reading.prs, facts) if only is None or pr.number in only]
        outlooks += [self._handle(pr, decision, facts) for pr, decision in planned]
        self._deadlines.follow_common_causes()
        outlooks.append(self._fixers.tend(planned, facts))
        if any(record.number not in facts.records for record in self._store.pulls.on(LIVE)):
            outlooks.append(Outlook(True, self._clock.now() + RETRY_SECONDS))  # its fate is yet to be read
        if any(decision.state == Merge.state for _, decision in planned) and self._being_screened():
            outlooks.append(Outlook(True, self._clock.now()))  # main has moved, so the next batch can begin
        return Outlook.joined(outlooks)

    def finish_screening(self) -> None:
        """Sees the pull requests that are being screened through to a merge or a verdict, and touches no other."""
        numbers, quiet_passes = self._being_screened(), 0
        while self.screener and quiet_passes < 2 and (self.screener.is_running or self._being_screened() & numbers):
            self.screener.wait()
            last_event = self._store.ledger.last_id()
            self.tick(only=numbers)
            moved = self.screener.is_running or self._store.ledger.last_id() != last_event
            quiet_passes = 0 if moved else quiet_passes + 1

    def _being_screened(self) -> set[int]:
        return {record.number for record in self._store.pulls.on(LIVE) if record.state in (SCREENING, SCREENED)}

    def _screen(self, reading: Reading) -> tuple[Facts, Outlook]:
        """Before any merge, so that a batch which has lost a member is verified again."""
        screener, facts = self.screener, reading.facts
        if screener is None:
            return facts, Outlook()
        heads = {pr.number: pr.head for pr in reading.prs}
        outlook = self._guarded(lambda: screener.tend(facts.base, awaiting_screening(reading.prs, facts), heads))
        return with_changes(facts, screen=screener.facts(facts.base)), outlook

    def _guarded(self, action: Callable[[], Outlook]) -> Outlook:
        try:
            return action()
        except SquidError as error:
            self._note_fault(None, error)
            return Outlook(wake_at=self._clock.now() + RETRY_SECONDS)

    def _keep_house(self) -> None:
        now = self._clock.now()
        if self._pruned_at is None:
            self._records.forget_denials()
        if self._pruned_at is None or now - self._pruned_at >= DAY:
            self._pruned_at = now
            self._records.prune()
            self._fixers.prune(now - KEEP_RECORDS, {record.number for record in self._store.pulls.on(LIVE)})

    def _read(self) -> Reading:
        reading, merged = self._observer.read(), False
        for record in self._store.pulls.on(LIVE):
            try:
                merged |= record.number not in reading.facts.records and self._records.retire(record)
            except SquidError as error:
                self._note_fault(record.number, error)
        if merged:  # that counts toward the cap on unverified merges, so the facts are out of date
            reading = self._observer.read()
        self._store.main.put(reading.main)
        return reading

    def _apply_answers(self, reading: Reading) -> bool:
        try:
            return self._deadlines.apply_answers(reading.prs)
        except SquidError as error:  # the answer stays, for the next pass
            self._note_fault(None, error)
            return True

    def _handle(self, pr: PullRequest, decision: Decision, facts: Facts) -> Outlook:
        """A fault with one pull request does not stop the others."""
        try:
            if decision.state in (Merge.state, SCREENED, MERGEABILITY_UNKNOWN):
                return self._merge_if_still_right(pr)
            return self._deadlines.follow(pr, self._apply(pr, decision, facts))
        except SquidError as error:
            self._note_fault(pr.number, error)
            return self._follow_fault(pr, decision, facts, error)

    def _merge_if_still_right(self, pr: PullRequest) -> Outlook:
        """Each merge rests on a reading of its own, because the merges before it have moved main."""
        for pause in MERGE_PAUSES:
            self._clock.sleep(pause)
            reading, last = self._observer.read(only=pr.number), pause == MERGE_PAUSES[-1]
            decision = decide(reading.prs[0], reading.facts) if reading.prs else None
            if decision is None or isinstance(decision, Release):  # only a whole pass can deal with these
                break
            if decision.state == MERGEABILITY_UNKNOWN and not last:
                continue
            try:
                return self._conclude(reading.prs[0], decision, reading.facts)
            except Stale:
                if last:
                    raise
        return Outlook(busy=True, wake_at=self._clock.now())

    def _conclude(self, pr: PullRequest, decision: Decision, facts: Facts) -> Outlook:
        try:
            outcome = self._apply(pr, decision, facts)
        except SquidError:
            if isinstance(decision, Merge) and self._records.after_merge_call(pr.number):
                return Outlook()
            raise
        if isinstance(decision, Merge) and self._records.after_merge_call(pr.number):
            return Outlook()
        return self._deadlines.follow(pr, outcome)

    def _apply(self, pr: PullRequest, decision: Decision, facts: Facts) -> Decision:
        """The decision that stands afterwards: this one, or a wait if the forge declined it."""
        try:
            self._effects.apply(pr, decision, facts)
        except (Refused, Denied) as error:
            # A verdict stands even if its label or comment could not be written.
            if isinstance(error, Stale) or isinstance(decision, Wait | NeedsFix):
                raise
            self.faults.append(error)
            refusal = Refusal(decision.state, str(error), facts.now, of_token=isinstance(error, Denied))
            # From the record as it was before: what was refused has spent nothing.
            decision, refused = after_refusal(refusal), replace(facts.record(pr), refused=refusal)
            self._effects.note(pr, decision, with_changes(facts, records={pr.number: refused}))
        return decision

    def _note_fault(self, number: int | None, error: SquidError) -> None:
        if isinstance(error, ServiceError) and error.retry_at:  # a rate limit, which every request would meet
            raise error
        self.faults.append(error)
        self._store.ledger.add_unless_repeated("fault", number, f"PR #{number}: {error}" if number else str(error))

    def _follow_fault(self, pr: PullRequest, decision: Decision, facts: Facts, error: SquidError) -> Outlook:
        """An action that keeps failing is a wait like any other, and has a deadline."""
        record = self._store.pulls.get(pr.number) or self._effects.note(pr, decision, facts)
        waiting = decision if isinstance(decision, Wait | NeedsFix) else Wait(record.state, str(error), HOUR, True)
        passing = facts.now < record.since + HOUR and not isinstance(error, Denied)
        retry = Outlook(passing, self._clock.now() + (RETRY_SECONDS if passing else OVERDUE_RETRY_SECONDS))
        return Outlook.joined([self._deadlines.follow(pr, waiting), retry])
