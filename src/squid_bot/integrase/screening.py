"""Tests main plus the waiting pull requests on this machine. Nothing is pushed, so no CI restarts."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.checks.results import Attempts, Commands, TrialResult, failures_in, has_passed
from squid_bot.checks.trials import Trials
from squid_bot.clock import MINUTE, Clock
from squid_bot.forge.model import Base, PullRequest
from squid_bot.git.clone import Clone
from squid_bot.integrase.bisection import Cleared, Finding, FirstIsGuilty, MainIsBad, Test, examine, judge_main
from squid_bot.integrase.blame import collision, is_its_own
from squid_bot.integrase.facts import BatchLink, Blame, Screen, fixes_main
from squid_bot.outlook import Outlook
from squid_bot.store.store import Store
from squid_bot.store.table import Cell, Table
from squid_bot.text import listing
from squid_bot.triage.model import Digest, Failure

OWNER = "screening"  # begins the owner of each of its trials
LARGEST_BATCH = 16
LONGEST_WAIT_SECONDS = 30 * MINUTE  # before a batch takes its place in the line for a slot
RETRY_MAIN_SECONDS = {"unknown": 5 * MINUTE, "failed": 30 * MINUTE}  # the fault may be this machine's
WATCH_SECONDS = 30

Chain = Sequence[BatchLink]


class Batch(Struct, frozen=True):
    tip: str = ""
    tip_seen_at: float = 0
    chain: tuple[BatchLink, ...] = ()
    started_over: bool = False
    main_failures: tuple[Failure, ...] = ()  # stay until `verify` passes on main again
    main_failed_at: str | None = None
    trouble: str | None = None
    suspects: tuple[str, ...] = ()  # heads that the batch failed on, and that are left to their own checks


@dataclass(frozen=True)
class Traffic:
    """What else wants the box. A batch that waits for it grows, and a larger batch saves runs of the suite."""

    checks_running: int = 0  # the forge's own jobs, each in a slot
    being_checked: frozenset[str] = frozenset()  # the heads of those that are for members
    seconds_to_gather: float = 0  # how long a batch may wait for pull requests that are about to join it


@dataclass(frozen=True)
class _OwnFailure:
    """A link has failed in a test that one of its members brings."""

    position: int
    member: BatchLink
    failure: Failure


class Screener:
    def __init__(
        self, commands: Commands, trials: Trials, clone: Clone, store: Store, clock: Clock, slots: int
    ) -> None:
        self._commands = commands
        self._trials = trials
        self._results = trials.results
        self._clone = clone
        self._clock = clock
        self._slots = slots
        self._base_name = ""  # as last read
        self._batch = Cell(store.database, "batch", Batch)
        self._blames = Table(store.database, "blame", Blame, key=lambda blame: blame.number)
        self._tree_of = lru_cache(maxsize=64)(self._fetched_tree)

    @property
    def batch(self) -> Batch:
        return self._batch.get()

    def places(self) -> dict[int, int]:
        """Each member's place in the batch, by its number."""
        return {link.number: place for place, link in enumerate(self._batch.get().chain[1:])}

    def facts(self, base: Base) -> Screen:
        batch = self._batch.get()
        seen_at = batch.tip_seen_at if batch.tip == base.tip else self._clock.now()
        # Its other runs may be far older, from when it was the tip of another branch.
        pushes = (run.created_at for run in base.commits[0].runs if (run.event, run.branch) == ("push", base.name))
        still_red = batch.main_failures and not has_passed(self._attempts(self._tree_of(base.tip)))
        return Screen(
            tip_since=min([seen_at, *pushes]),
            cleared=self._cleared(batch.chain, base.tip),
            blames={blame.number: blame for blame in self._blames.all()},
            main_failures=batch.main_failures if still_red else (),
            main_failed_at=batch.main_failed_at,
            has_priority=batch.started_over,
            trouble=batch.trouble,
        )

    def cleared(self, tip: str) -> tuple[BatchLink, ...]:
        return self._cleared(self.batch.chain, tip)

    def _cleared(self, chain: Chain, tip: str) -> tuple[BatchLink, ...]:
        """Main has moved only by the batch's own merges exactly when its tree is one of the chain's."""
        own = self._own_failure(chain)
        links = enumerate(chain[: own.position] if own else chain)
        passed = [position for position, link in links if position and has_passed(self._attempts(link.tree))]
        if not passed:
            return ()
        reached = [position for position in range(passed[-1] + 1) if chain[position].tree == self._tree_of(tip)]
        return tuple(chain[reached[0] + 1 : passed[-1] + 1]) if reached else ()

    def _own_failure(self, chain: Chain) -> _OwnFailure | None:
        """The first. No later pass makes up for it, since a member's own test must not flake."""
        for position, link in enumerate(chain[1:], 1):
            attempts = self._attempts(link.tree)
            for member in chain[1 : position + 1]:
                for failure in failures_in([attempt for attempt in attempts if attempt.at >= member.joined_at]):
                    if is_its_own(self._clone, chain[0].commit, member.head, failure):
                        return _OwnFailure(position, member, failure)
        return None

    def collect(self) -> None:
        for trial in self._trials.all_running(OWNER):
            self._trials.collect(trial.owner)

    def tend(self, base: Base, waiting: Sequence[PullRequest], heads: dict[int, str], traffic: Traffic) -> Outlook:
        """Brings the batch up to date with those that wait, and starts the trial that tells the most."""
        self._base_name = base.name
        batch = self._noticing_tip(self._batch.get(), base.tip)
        batch = replace(batch, suspects=tuple(head for head in batch.suspects if head in heads.values()))
        waiting = [pr for pr in waiting if not (pr.head in batch.suspects and _awaits_checks(pr))]
        if waiting or batch.main_failures:
            batch = replace(batch, chain=self._chain(batch, base.tip, waiting))
            self._lift_blames(batch.chain)
            batch, outlook = self._advance(batch, {pr.number: pr for pr in waiting}, traffic)
        else:
            batch, outlook = Batch(batch.tip, batch.tip_seen_at, suspects=batch.suspects), Outlook()
        for trial in (running := self._trials.all_running(OWNER)):
            if all(link.tree != trial.tree for link in batch.chain):
                self._trials.abandon(trial.owner)
        for blame in self._blames.all():
            if heads.get(blame.number) != blame.head:
                self._blames.delete(blame.number)
        self._batch.put(batch)
        return Outlook.joined([outlook, Outlook(True, self._clock.now() + WATCH_SECONDS)]) if running else outlook

    def _lift_blames(self, chain: Chain) -> None:
        """One that is back in the batch was approved again, so it gets a fresh trial."""
        for link in chain[1:]:
            if self._blames.get(link.number):
                self._results.forget(link.tree, self._commands)
                self._blames.delete(link.number)

    def _noticing_tip(self, batch: Batch, tip: str) -> Batch:
        if tip == batch.tip:
            return batch
        overtaken = len(batch.chain) > 1 and all(link.tree != self._tree_of(tip) for link in batch.chain)
        return replace(batch, tip=tip, tip_seen_at=self._clock.now(), started_over=overtaken)

    def _chain(self, batch: Batch, tip: str, waiting: Sequence[PullRequest]) -> tuple[BatchLink, ...]:
        """Those already in the batch keep their order, so that what was learned of them still applies."""
        places = {link.head: position for position, link in enumerate(batch.chain)}
        known = {(before.commit, link.head): link for before, link in zip(batch.chain, batch.chain[1:], strict=False)}
        joined_at = {link.head: link.joined_at for link in batch.chain}
        chain = [BatchLink(tip, self._tree_of(tip))]
        for pr in sorted(waiting, key=lambda pr: (not fixes_main(pr), places.get(pr.head, len(places)), pr.number)):
            if len(chain) <= LARGEST_BATCH and (
                link := known.get((chain[-1].commit, pr.head)) or self._link(chain[-1], pr)
            ):
                chain.append(replace(link, number=pr.number, joined_at=joined_at.get(pr.head, self._clock.now())))
        return tuple(chain)

    def _link(self, before: BatchLink, pr: PullRequest) -> BatchLink | None:
        """None if it conflicts with those before it. It gets its turn, or its conflict, when they have merged."""
        self._tree_of(pr.head)
        merged = self._clone.merge(before.commit, pr.head)
        if merged.conflicts:
            return None
        commit = self._clone.scratch_commit(merged.tree, (before.commit, pr.head), f"Screen #{pr.number}")
        return BatchLink(commit, merged.tree, pr.number, pr.head)

    def _advance(self, batch: Batch, members: dict[int, PullRequest], traffic: Traffic) -> tuple[Batch, Outlook]:
        chain, main, at_once = batch.chain, self._attempts(batch.chain[0].tree), Outlook(True, self._clock.now())
        if has_passed(main):
            batch = replace(batch, main_failures=())
        own = self._own_failure(chain)
        first = members[chain[1].number] if len(chain) > 1 else None
        if own and has_passed(self._attempts(chain[own.position].tree)):
            self._blame(
                own.member, [own.failure], "a test that it adds or changes is flaky: it failed, and then passed"
            )
            return batch, at_once
        if first and self._is_a_suspect(first, chain[1]) and not (own and own.position == 1):
            return replace(batch, suspects=(*batch.suspects, first.head)), at_once
        match self._finding(batch, first, own):
            case Test(position):
                is_urgent = first is None or fixes_main(first)
                return batch, self._start_when_due(chain, position, Traffic() if is_urgent else traffic)
            case FirstIsGuilty():
                self._blame_the_first(chain)
                return replace(batch, trouble=None), at_once
            case MainIsBad():
                return self._with_bad_main(batch, main[-1])
            case Cleared():
                return replace(batch, trouble=None), Outlook(True, self._clock.now() + WATCH_SECONDS)
        return batch, Outlook()

    def _is_a_suspect(self, first: PullRequest, link: BatchLink) -> bool:
        """Its own checks have yet to run. They are its second try, and they explain a failure as any check does."""
        attempts = self._attempts(link.tree)
        return _awaits_checks(first) and bool(attempts) and not has_passed(attempts)

    def _finding(self, batch: Batch, first: PullRequest | None, own: _OwnFailure | None) -> Finding | None:
        attempts = [self._attempts(link.tree) for link in (batch.chain[: own.position + 1] if own else batch.chain)]
        tries = self._results.tries(self._commands)
        if first is None:
            return judge_main(attempts[0], tries) if batch.main_failures else None
        failed = [position for position, its in enumerate(attempts) if position and its]
        may_be_flakes = failed[-1:] if own or (len(failed) == 1 and self._results.have_flaked(self._commands)) else ()
        return examine(attempts, fixes_main(first), tries, may_be_flakes)

    def _with_bad_main(self, batch: Batch, last: TrialResult) -> tuple[Batch, Outlook]:
        retry_at = last.at + RETRY_MAIN_SECONDS[last.verdict]
        is_due = self._clock.now() >= retry_at
        outlook = self._start_when_due(batch.chain, 0, Traffic()) if is_due else Outlook(wake_at=retry_at)
        if last.verdict == "failed":
            return replace(batch, main_failures=last.failures, main_failed_at=batch.tip, trouble=None), outlook
        evidence = next((text for failure in last.failures for text in (*failure.errors, failure.reason)), "")
        return replace(batch, trouble=f"verify cannot run here: {evidence}"), outlook

    def _start_when_due(self, chain: Chain, position: int, traffic: Traffic) -> Outlook:
        """A batch runs beside those ahead of it, on the hope that they pass."""
        running, now = self._trials.all_running(OWNER), self._clock.now()
        trees = {trial.tree for trial in running}
        trees |= {first.tree for first in chain[1:2] if first.head in traffic.being_checked}
        covered = [place for place, link in enumerate(chain) if link.tree in trees]
        first_bad = next((place for place, link in enumerate(chain) if place and self._attempts(link.tree)), None)
        will_soon_know_more = first_bad is not None and any(place <= first_bad for place in covered)
        if position in covered or will_soon_know_more or len(running) >= self._slots:
            return Outlook(True, now + WATCH_SECONDS)

        may_grow = first_bad is None and len(chain) <= LARGEST_BATCH
        has_a_slot = len(running) + traffic.checks_running < self._slots
        patience = traffic.seconds_to_gather * may_grow if has_a_slot else LONGEST_WAIT_SECONDS
        due = chain[min(max(covered, default=0) + 1, position)].joined_at + patience
        if patience and now < due:
            return Outlook(True, min(due, now + WATCH_SECONDS))

        added = listing((f"#{link.number}" for link in chain[1 : position + 1]), 8)
        subject = f"{self._base_name} plus {added}" if position else f"{self._base_name} alone"
        owner = next(name for number in count() if not self._trials.running(name := f"{OWNER} {number}"))
        self._trials.start(owner, chain[position].commit, chain[position].tree, self._commands, subject)
        return Outlook()

    def _blame_the_first(self, chain: Chain) -> None:
        main, culprit = chain[:2]
        attempts = self._attempts(culprit.tree)
        found = next((attempt for attempt in reversed(attempts) if attempt.verdict == "failed"), attempts[-1]).failures
        cause = collision(self._clone, main.commit, culprit.head, found)
        self._blame(culprit, found, f"it fails once merged with {self._base_name}: {cause}")

    def _blame(self, culprit: BatchLink, found: Sequence[Failure], reason: str) -> None:
        failures = tuple(replace(failure, triage="real", reason=reason) for failure in found)
        digest = Digest(culprit.number, culprit.head, failures)
        self._blames.put(Blame(culprit.number, culprit.head, self._clock.now(), digest))

    def _attempts(self, tree: str) -> Attempts:
        return self._results.attempts(tree, self._commands)

    def _fetched_tree(self, commit: str) -> str:
        self._clone.bring(commit)
        return self._clone.tree_of(commit)


def _awaits_checks(pr: PullRequest) -> bool:
    return pr.checks.running or any(run.changed_by_draft for run in pr.checks.runs)
