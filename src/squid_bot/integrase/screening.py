"""Tests main plus one batch of waiting pull requests on this machine. Nothing is pushed, so no CI restarts."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.checks.trials import Commands, TrialResult, Trials, has_passed
from squid_bot.clock import MINUTE, Clock
from squid_bot.forge.model import Base, PullRequest
from squid_bot.git.clone import Clone
from squid_bot.integrase.facts import BatchLink, Blame, Screen, fixes_main
from squid_bot.outlook import Outlook
from squid_bot.store.store import Store
from squid_bot.store.table import Cell, Table
from squid_bot.text import clean, listing, one_line
from squid_bot.triage.model import Digest, Failure

Attempts = Sequence[TrialResult]

MOST_SUSPECTS = 40
_WORD = re.compile(r"\w[\w./-]{2,}\w|\w{3,}")

LARGEST_BATCH = 16
RETRY_MAIN_SECONDS = {"unknown": 5 * MINUTE, "failed": 30 * MINUTE}  # the fault may be this machine's
WATCH_SECONDS = 30


class Test(Struct, frozen=True):
    position: int  # in the chain; 0 is main alone


class Cleared(Struct, frozen=True):
    position: int  # the pull requests up to here may merge


class FirstIsGuilty(Struct, frozen=True):
    pass


class MainIsBad(Struct, frozen=True):
    """It fails alone, or `verify` cannot run on it. No pull request is to blame."""


Finding = Test | Cleared | FirstIsGuilty | MainIsBad


def examine(chain: Sequence[Attempts], first_repairs_main: bool = False) -> Finding:
    """`chain` has each link's attempts. What passes merges at once, so a culprit works its way to the front."""
    links = range(1, len(chain))
    if passed := [position for position in links if has_passed(chain[position])]:
        return Cleared(passed[-1])
    first_bad = next((position for position in links if chain[position]), None)
    if first_bad is None:
        return Test(len(chain) - 1)
    if first_bad > 1:
        return Test(first_bad // 2)
    return _retry_or_blame(chain[1], after=0) if first_repairs_main else _first_or_main(chain[0], chain[1])


def _first_or_main(main: Attempts, first: Attempts) -> Finding:
    if any(attempt.verdict == "failed" for attempt in first):
        return _retry_or_blame(first, after=0) if has_passed(main) else judge_main(main)
    # It could not run. That is its own fault only if main alone ran between two such attempts.
    since = [attempt for attempt in main if attempt.serial > first[0].serial]
    if has_passed(since):
        return _retry_or_blame(first, after=since[-1].serial)
    return judge_main(since)


def _retry_or_blame(attempts: Attempts, after: int) -> Finding:
    return FirstIsGuilty() if len(attempts) >= 2 and attempts[-1].serial > after else Test(1)


def judge_main(attempts: Attempts) -> Test | MainIsBad:
    """Of a main that has not passed. One retry guards against a flake."""
    return MainIsBad() if len(attempts) >= 2 else Test(0)


def collision(clone: Clone, tip: str, head: str, failures: Sequence[Failure]) -> str:
    """Among the commits that the pull request lacks, those whose changes the failure talks about."""
    suspects = clone.git("rev-list", "--first-parent", f"--max-count={MOST_SUSPECTS}", tip, f"^{head}").split()
    if len(suspects) <= 1:
        return f"it collides with {clone.describe(suspects[0])}" if suspects else "main alone passes"
    evidence = _words(" ".join(text for failure in failures for text in (*failure.tests, *failure.errors)))
    own = _changed_words(clean(clone.diff(tip, head)))
    shared = {commit: _changed_words(clean(clone.diff(f"{commit}^", commit))) & evidence for commit in suspects}
    # A word says more the fewer suspects touch it, and more again if this pull request touches it too.
    touching = Counter(word for words in shared.values() for word in words)
    scores = {
        commit: sum((1 + (word in own)) / touching[word] ** 2 for word in words) for commit, words in shared.items()
    }
    likeliest = [commit for commit in suspects if scores[commit] == max(scores.values())]
    names = listing(map(clone.describe, likeliest), 3)
    return one_line(
        f"it most likely collides with {names}" if len(likeliest) == 1 else f"it collides with one of {names}"
    )


def _changed_words(diff: str) -> set[str]:
    return _words(" ".join(line for line in diff.splitlines() if line.startswith(("+", "-"))))


def _words(text: str) -> set[str]:
    """Identifiers, and file names without their folders."""
    return {
        part for word in _WORD.findall(text[:1_000_000]) for part in (*word.split("/"), *re.findall(r"\w{3,}", word))
    }


class Batch(Struct, frozen=True):
    tip: str = ""
    tip_seen_at: float = 0
    chain: tuple[BatchLink, ...] = ()
    started_over: bool = False
    main_failures: tuple[Failure, ...] = ()  # stay until `verify` passes on main again
    main_failed_at: str | None = None
    trouble: str | None = None


class Screener:
    def __init__(self, commands: Commands, trials: Trials, clone: Clone, store: Store, clock: Clock) -> None:
        self._commands = commands
        self._trials = trials
        self._clone = clone
        self._clock = clock
        self._batch = Cell(store.database, "batch", Batch)
        self._blames = Table(store.database, "blame", Blame, key=lambda blame: blame.number)
        self._tree_of = lru_cache(maxsize=64)(self._fetched_tree)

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

    def _cleared(self, chain: Sequence[BatchLink], tip: str) -> tuple[BatchLink, ...]:
        """Main has moved only by the batch's own merges exactly when its tree is one of the chain's."""
        passed = [position for position, link in enumerate(chain) if position and has_passed(self._attempts(link.tree))]
        if not passed:
            return ()
        reached = [position for position in range(passed[-1] + 1) if chain[position].tree == self._tree_of(tip)]
        return tuple(chain[reached[0] + 1 : passed[-1] + 1]) if reached else ()

    def tend(self, base: Base, waiting: Sequence[PullRequest], heads: dict[int, str]) -> Outlook:
        """Brings the batch up to date with those that wait, and starts the trial that tells the most."""
        batch = self._noticing_tip(self._batch.get(), base.tip)
        if waiting or batch.main_failures:
            batch = replace(batch, chain=self._chain(batch, base.tip, waiting))
            self._lift_blames(batch.chain)
            batch, outlook = self._advance(batch, waiting)
        else:
            self._trials.abandon()
            batch, outlook = Batch(batch.tip, batch.tip_seen_at), Outlook()
        for blame in self._blames.all():
            if heads.get(blame.number) != blame.head:
                self._blames.delete(blame.number)
        self._batch.put(batch)
        return Outlook(True, self._clock.now() + WATCH_SECONDS) if self._trials.running() else outlook

    def _lift_blames(self, chain: Sequence[BatchLink]) -> None:
        """One that is back in the batch was approved again, so it gets a fresh trial."""
        for link in chain[1:]:
            if self._blames.get(link.number):
                self._trials.forget(link.tree, self._commands)
                self._blames.delete(link.number)

    def _noticing_tip(self, batch: Batch, tip: str) -> Batch:
        if tip == batch.tip:
            return batch
        self._trials.prune()
        overtaken = len(batch.chain) > 1 and all(link.tree != self._tree_of(tip) for link in batch.chain)
        return replace(batch, tip=tip, tip_seen_at=self._clock.now(), started_over=overtaken)

    def _chain(self, batch: Batch, tip: str, waiting: Sequence[PullRequest]) -> tuple[BatchLink, ...]:
        """Those already in the batch keep their order, so that what was learned of them still applies."""
        places = {link.head: position for position, link in enumerate(batch.chain)}
        known = {(before.commit, link.head): link for before, link in zip(batch.chain, batch.chain[1:], strict=False)}
        chain = [BatchLink(tip, self._tree_of(tip))]
        for pr in sorted(waiting, key=lambda pr: (not fixes_main(pr), places.get(pr.head, len(places)), pr.number)):
            if len(chain) <= LARGEST_BATCH and (
                link := known.get((chain[-1].commit, pr.head)) or self._link(chain[-1], pr)
            ):
                chain.append(replace(link, number=pr.number))
        return tuple(chain)

    def _link(self, before: BatchLink, pr: PullRequest) -> BatchLink | None:
        """None if it conflicts with those before it. It gets its turn, or its conflict, when they have merged."""
        self._tree_of(pr.head)
        merged = self._clone.merge(before.commit, pr.head)
        if merged.conflicts:
            return None
        commit = self._clone.scratch_commit(merged.tree, (before.commit, pr.head), f"Screen #{pr.number}")
        return BatchLink(commit, merged.tree, pr.number, pr.head)

    def _advance(self, batch: Batch, waiting: Sequence[PullRequest]) -> tuple[Batch, Outlook]:
        chain, main = batch.chain, self._attempts(batch.chain[0].tree)
        if has_passed(main):
            batch = replace(batch, main_failures=())
        if trial := self._trials.running():
            if all(link.tree != trial.tree for link in chain):
                self._trials.abandon()
            return batch, Outlook()
        match self._finding(batch, waiting):
            case Test(position):
                self._start(chain, position)
            case FirstIsGuilty():
                self._blame(chain)
                return replace(batch, trouble=None), Outlook(True, self._clock.now())
            case MainIsBad():
                return self._with_bad_main(batch, main[-1])
            case Cleared():
                return replace(batch, trouble=None), Outlook(True, self._clock.now() + WATCH_SECONDS)
        return batch, Outlook()

    def _finding(self, batch: Batch, waiting: Sequence[PullRequest]) -> Finding | None:
        attempts = [self._attempts(link.tree) for link in batch.chain]
        if len(batch.chain) > 1:
            repairs = any(pr.number == batch.chain[1].number and fixes_main(pr) for pr in waiting)
            return examine(attempts, first_repairs_main=repairs)
        return judge_main(attempts[0]) if batch.main_failures else None

    def _with_bad_main(self, batch: Batch, last: TrialResult) -> tuple[Batch, Outlook]:
        retry_at = last.at + RETRY_MAIN_SECONDS[last.verdict]
        if self._clock.now() >= retry_at:
            self._start(batch.chain, 0)
        if last.verdict == "failed":
            red = replace(batch, main_failures=last.failures, main_failed_at=batch.tip, trouble=None)
            return red, Outlook(wake_at=retry_at)
        evidence = next((text for failure in last.failures for text in (*failure.errors, failure.reason)), "")
        return replace(batch, trouble=f"verify cannot run here: {evidence}"), Outlook(wake_at=retry_at)

    def _start(self, chain: Sequence[BatchLink], position: int) -> None:
        added = listing((f"#{link.number}" for link in chain[1 : position + 1]), 8)
        subject = f"main plus {added}" if position else "main alone"
        self._trials.start(chain[position].commit, chain[position].tree, self._commands, subject)

    def _blame(self, chain: Sequence[BatchLink]) -> None:
        main, culprit = chain[:2]
        attempts = self._attempts(culprit.tree)
        found = next((attempt for attempt in reversed(attempts) if attempt.verdict == "failed"), attempts[-1]).failures
        reason = f"it fails once merged with main: {collision(self._clone, main.commit, culprit.head, found)}"
        failures = tuple(replace(failure, triage="real", reason=reason) for failure in found)
        digest = Digest(culprit.number, culprit.head, failures)
        self._blames.put(Blame(culprit.number, culprit.head, self._clock.now(), digest))

    def _attempts(self, tree: str) -> tuple[TrialResult, ...]:
        return self._trials.attempts(tree, self._commands)

    def _fetched_tree(self, commit: str) -> str:
        self._clone.bring(commit)
        return self._clone.tree_of(commit)
