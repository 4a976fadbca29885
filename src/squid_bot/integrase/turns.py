"""The turns on the way from a pull request to main: each pull request's own, and those that they share."""

from collections import Counter
from dataclasses import replace as with_changes

from msgspec.structs import replace

from squid_bot.checks.trials import Trial, Trials, verify_commands
from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.errors import Refused, SquidError
from squid_bot.forge.model import PullRequest, Reading
from squid_bot.forge.protocol import Denied, Forge, NotYet, Stale
from squid_bot.git.clone import Clone
from squid_bot.integrase import screening, second_tries
from squid_bot.integrase.batching import Batching, has_been_placed
from squid_bot.integrase.decisions import Decision, Merge, NeedsFix, Release, Rerun, UpdateBranch, Wait
from squid_bot.integrase.effects import Contended, Effects, MergeLock, record_after
from squid_bot.integrase.facts import Facts, fixes_main
from squid_bot.integrase.fixers import Fixers
from squid_bot.integrase.lazy_digests import LazyDigests
from squid_bot.integrase.main_health import MainWatch
from squid_bot.integrase.main_repair import CulpritFinder, MainReruns, Remedies
from squid_bot.integrase.observer import PullObserver
from squid_bot.integrase.policy import after_refusal, circumstances, decide, is_in_flight, is_labelled, plan
from squid_bot.integrase.records import KEEP_RECORDS, Deadlines, PullRecords
from squid_bot.integrase.screening import Screener, Traffic
from squid_bot.integrase.second_tries import MAIN, SecondTries
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import PullRecord, Refusal
from squid_bot.store.states import PullState
from squid_bot.store.store import LIVE, Store

MOST_STALE_MERGES = 5  # in a row, after which it is a fault
MOST_FRESH_LOOKS = 3  # after another merge, it is the first look that makes the forge work out what can merge
RETRY_SECONDS = 30
_AWAITING_THE_BATCH = (PullState.SCREENING, PullState.SCREENED)
_ABOUT_TO_MERGE = (PullState.MERGING, PullState.MERGEABILITY_UNKNOWN)


class Integrase:
    def __init__(
        self,
        config: Config,
        forge: Forge,
        store: Store,
        clone: Clone,
        trials: Trials,
        slots: int,
        fixers: Fixers,
        clock: Clock,
    ) -> None:
        self._forge = forge
        self._store = store
        self._clock = clock
        self._fixers = fixers
        verify, digests = verify_commands(config, forge.runs_checks_here), LazyDigests(forge, store, config, clock)
        self._trials = trials
        self.screener = Screener(verify, trials, clone, store, clock, slots) if verify else None
        # A status that is posted speaks of its own head, so there no batch's pass stands for a member's checks.
        are_batched = verify is config.checks and forge.statuses is None
        self.batching = Batching(self.screener, store, clock) if self.screener and are_batched else None
        self._screens_with_the_checks = verify is config.checks
        self._second_tries = tries = SecondTries(config, forge.runs_checks_here, trials, clone)
        self._observer = PullObserver(
            config, forge, store, clone, digests, self.screener, tries, clock, bool(self.batching)
        )
        reruns = MainReruns(config.shepherd, forge, store, clock)
        remedies = Remedies(config, forge, store, clone)
        finder = CulpritFinder(verify, trials, clone)
        self._main_watch = MainWatch(config.shepherd, forge, store, digests, tries, reruns, finder, remedies, clock)
        self._effects = Effects(forge, store)
        self._deadlines = Deadlines(forge, store, clock)
        self._records = PullRecords(forge, store, self._deadlines, clock)
        self._judged: dict[int, tuple[PullRequest, Decision]] = {}  # in each one's last turn
        self._stale_merges = Counter[int]()
        self.merge_lock = MergeLock()
        self.denial: Denied | None = None  # the last write that the token did not allow
        self.unsettled: set[int] = set()  # those that would merge, but that the forge must be asked about again

    def plan(self) -> list[PullRecord]:
        """How their turns would leave the pull requests now. It writes nothing."""
        view = self._observer.read(self._forge.snapshot())
        return [record_after(pr, decision, view.facts) for pr, decision in plan(view.prs, view.facts)]

    def in_order(self, reading: Reading) -> list[int]:
        """Those that have left, a verified batch, repairs of main, then the oldest first."""
        known, fleets = set(map(int, self._store.pulls.keys(LIVE))), {item.pr for item in self._store.items.on(LIVE)}
        ours = [pr for pr in reading.snapshot.pull_requests if is_labelled(pr) or pr.number in fleets | known]
        places = self.screener.places() if self.screener else {}
        ours.sort(key=lambda pr: (places.get(pr.number, len(places)), not fixes_main(pr), pr.number))
        gone = (known | self._second_tries.subjects()) - {MAIN, *(pr.number for pr in ours)}
        return [*sorted(gone), *(pr.number for pr in ours)]

    def pull_turn(self, number: int, reading: Reading) -> Outlook:
        snapshot = reading.snapshot
        self.unsettled.discard(number)
        if self._deadlines.apply_answers([pr for pr in snapshot.pull_requests if pr.number == number], shared=False):
            snapshot = self._forge.snapshot(number)
        self._second_tries.collect(number)
        view = self._observer.read(snapshot, only={number})
        if not view.prs:
            self._second_tries.tend(number, None)
            return self._retire(number)
        others = [(pr, self._store.pulls.get(pr.number)) for pr in snapshot.pull_requests if pr.ready_at is not None]
        in_flight = sum(
            is_in_flight(pr, it.state) for pr, it in others if it and pr.number != number and not it.joins_batch
        )
        ((pr, decision),) = plan(view.prs, view.facts, in_flight + self._being_released(reading, number))
        self._judged[number] = (pr, decision)
        if view.fault:
            self._effects.note(pr, decision, view.facts)
            raise view.fault
        self._second_tries.tend(number, view.second_tries.get(number) if decision.state == Rerun.state else None)
        main_has_moved = not self.merge_lock.is_current(reading.merges)
        if _needs_the_lock(decision) or (main_has_moved and decision.state == PullState.SCREENED):
            return self._merge_if_still_right(number, reading)
        return self._conclude(pr, decision, view.facts)

    def _being_released(self, reading: Reading, apart_from: int) -> int:
        """Those that the reading still shows as drafts."""
        drafts = {pr.number for pr in reading.snapshot.pull_requests if pr.draft} - {apart_from}
        return sum(it.number in drafts and it.state == PullState.RELEASED for it in self._store.pulls.on(LIVE))

    def _retire(self, number: int) -> Outlook:
        self._judged.pop(number, None)
        record = self._store.pulls.get(number)
        if record and record.live and self._records.retire(record):
            self.merge_lock.count += 1  # that counts toward the cap on unverified merges, so readings are out of date
        is_in_doubt = (record := self._store.pulls.get(number)) is not None and record.live
        return Outlook(True, self._clock.now() + RETRY_SECONDS) if is_in_doubt else Outlook()

    def _merge_if_still_right(self, number: int, reading: Reading) -> Outlook:
        """Each merge rests on a reading of its own, because the merges before it have moved main."""
        if self.merge_lock.is_held:  # no reading is of use until that merge ends, which brings one
            return Outlook(True, self._clock.now() + self._forge.poll_seconds, tentative=True)
        with self.merge_lock.approached_by(number):
            count = self.merge_lock.count
            for _ in range(MOST_FRESH_LOOKS):
                view = self._observer.read(self._forge.snapshot(number), only={number}, about_to_merge=True)
                if view.fault:
                    raise view.fault
                decision = decide(view.prs[0], view.facts) if view.prs else None
                if decision is None or decision.state != PullState.MERGEABILITY_UNKNOWN:
                    break
            if decision is None or isinstance(decision, Release):  # only a whole reading can deal with these
                return self._look_again(number)
            if not _needs_the_lock(decision):
                return self._conclude(view.prs[0], decision, view.facts)
            if isinstance(decision, Merge) and not self._batch_is_whole(number, view.facts, reading):
                return self._look_again(number)
            try:
                with self.merge_lock.held(count):
                    if isinstance(decision, Merge):
                        return self._merge(view.prs[0], decision, view.facts)
                    return self._conclude(view.prs[0], decision, view.facts)
            except Stale as stale:
                self._stale_merges[number] += not isinstance(stale, Contended)
                if self._stale_merges[number] >= MOST_STALE_MERGES:
                    raise
                return self._look_again(number)

    def _look_again(self, number: int) -> Outlook:
        self.unsettled.add(number)
        return Outlook(True, self._clock.now() + max(0.2, self._stale_merges[number]), wrote=True, tentative=True)

    def _merge(self, pr: PullRequest, decision: Merge, facts: Facts) -> Outlook:
        try:
            outcome = self._apply(pr, decision, facts)
        except SquidError:
            if self._records.after_merge_call(pr.number):
                return Outlook()
            raise
        self._stale_merges.pop(pr.number, None)
        if self._records.after_merge_call(pr.number):
            return Outlook()
        return with_changes(self._deadlines.follow(pr, outcome), wrote=True)

    def _conclude(self, pr: PullRequest, decision: Decision, facts: Facts) -> Outlook:
        outlook = self._deadlines.follow(pr, self._apply(pr, decision, facts))
        if decision.state == PullState.MERGEABILITY_UNKNOWN:
            self.unsettled.add(pr.number)
        is_on_its_way = decision.state in (*_AWAITING_THE_BATCH, *_ABOUT_TO_MERGE)  # so a merge may fail once more
        before = facts.record(pr)
        if decision.state == PullState.UNREVIEWED and (before.state, before.head) != (decision.state, pr.head):
            outlook = with_changes(outlook, has_news=True)  # its review waits for this, and the ledger does not tell
        return with_changes(outlook, wrote=not isinstance(decision, Wait | NeedsFix), tentative=is_on_its_way)

    def _apply(self, pr: PullRequest, decision: Decision, facts: Facts) -> Decision:
        """The decision that stands afterwards: this one, or a wait if the forge declined it."""
        try:
            self._effects.apply(pr, decision, facts)
        except (Refused, Denied) as error:
            # A verdict stands even if its label or comment could not be written.
            if isinstance(error, Stale) or isinstance(decision, Wait | NeedsFix):
                raise
            self.denial = error if isinstance(error, Denied) else self.denial
            of_token, passing = isinstance(error, Denied), isinstance(error, NotYet)
            refusal = Refusal(decision.state, str(error), facts.now, of_token, passing, circumstances(pr, facts))
            # From the record as it was before: what was refused has spent nothing.
            decision, refused = after_refusal(refusal), replace(facts.record(pr), refused=refusal)
            self._effects.note(pr, decision, with_changes(facts, records={pr.number: refused}))
        return decision

    # The turns that the pull requests share

    def main_turn(self, reading: Reading) -> Outlook:
        self._deadlines.discount_sleep()
        self._deadlines.apply_answers(list(reading.snapshot.pull_requests), shared=True)
        view = self._observer.read(reading.snapshot, only=())
        with self._store.transaction():
            if not self.merge_lock.is_current(reading.merges):
                return Outlook(True, self._clock.now() + 1, tentative=True)
            self._store.main.put(view.main)
        return self._main_watch.tend(view.facts)

    def screening_turn(self, reading: Reading) -> Outlook:
        if self.screener is None:
            return Outlook()
        base, prs = reading.snapshot.base, reading.snapshot.pull_requests
        self.screener.collect()
        before, batch = self.screener.facts(base), self.screener.batch
        waiting = self._in_the_batch(reading, {link.number for link in before.cleared})
        if not self.merge_lock.is_current(reading.merges) or not all(map(self._is_judged, waiting)):
            return Outlook(self.is_screening, tentative=True)  # their turns, or the next reading, wake it again
        traffic = self.batching.traffic(reading.snapshot, waiting) if self.batching else Traffic()
        outlook = self.screener.tend(base, waiting, {pr.number: pr.head for pr in prs}, traffic)
        after = with_changes(self.screener.facts(base), tip_since=before.tip_since)
        return with_changes(outlook, has_news=after != before or self.screener.batch.suspects != batch.suspects)

    def is_landing(self, tip: str) -> bool:
        """Whether a batch that has passed the checks is about to move main on from this tip."""
        return self.screener is not None and self._screens_with_the_checks and bool(self.screener.cleared(tip))

    def queue_turn(self, reading: Reading) -> Outlook:
        self._deadlines.follow_common_causes()
        if not self._fixers.are_wanted:
            return Outlook()
        return self._fixers.tend(list(self._judged.values()), self._observer.read(reading.snapshot, only=()).facts)

    def _in_the_batch(self, reading: Reading, cleared: set[int]) -> list[PullRequest]:
        """Those that nothing else keeps from merging."""
        records, troubled = {record.number: record for record in self._store.pulls.on(LIVE)}, self._observer.troubled()

        def belongs(pr: PullRequest) -> bool:
            record = records.get(pr.number)
            if record is None or record.head != pr.head:
                return False
            is_merging_with_it = record.state in _ABOUT_TO_MERGE and pr.number in cleared
            is_checked_with_it = record.joins_batch and has_been_placed(pr.checks)
            return is_checked_with_it or record.state in _AWAITING_THE_BATCH or is_merging_with_it

        return [pr for pr in reading.snapshot.pull_requests if pr.number not in troubled and belongs(pr)]

    def _batch_is_whole(self, number: int, facts: Facts, reading: Reading) -> bool:
        """A batch was verified together, so one that has lost a member is verified again before any of it merges."""
        cleared = [link.number for link in facts.screen.cleared] if facts.screen else []
        members = {pr.number for pr in self._in_the_batch(reading, set(cleared)) if self._is_judged(pr)}
        return cleared[:1] != [number] or members.issuperset(cleared[1:])

    def _is_judged(self, pr: PullRequest) -> bool:
        """Whether its record is about the pull request as the reading shows it."""
        judged = self._judged[pr.number][0] if pr.number in self._judged else None
        aspects = ("head", "base", "labels", "draft", "review")
        is_alike = judged is not None and all(getattr(judged, name) == getattr(pr, name) for name in aspects)
        return is_alike and judged is not None and set(pr.checks.checks) <= set(judged.checks.checks)

    # For a single pass, and the chores

    @property
    def is_screening(self) -> bool:
        return bool(self._awaited_trials())

    def wait_for_the_trials(self) -> None:
        for trial in self._awaited_trials():
            self._trials.wait(trial)

    def _awaited_trials(self) -> list[Trial]:
        return [*self._trials.all_running(screening.OWNER), *self._trials.all_running(second_tries.OWNER)]

    def on_their_way(self) -> set[int]:
        in_the_batch = {it.number for it in self._store.pulls.on(LIVE) if it.state in _AWAITING_THE_BATCH}
        return self.unsettled | in_the_batch | (self._second_tries.subjects() - {MAIN})

    def forget_denials(self) -> None:
        self._records.forget_denials()

    def prune(self) -> None:
        self._records.prune()
        self._trials.results.prune()
        self._fixers.prune(self._clock.now() - KEEP_RECORDS, set(map(int, self._store.pulls.keys(LIVE))))


def _needs_the_lock(decision: Decision) -> bool:
    """To take the first place in line is to claim the next merge."""
    return isinstance(decision, Merge) or (isinstance(decision, UpdateBranch) and decision.to_merge)
