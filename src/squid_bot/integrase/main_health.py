"""Follows main's health. A real failure is one incident: told once, given one remedy at a time, and timed."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import HOUR, Clock, duration
from squid_bot.config.schema import Shepherd
from squid_bot.forge.model import Base, CommitChecks
from squid_bot.forge.protocol import Forge
from squid_bot.integrase.facts import Facts, ran_to_its_end, results_on
from squid_bot.integrase.lazy_digests import LazyDigests
from squid_bot.integrase.main_repair import CulpritFinder, MainReruns, Remedies, SortedFailures, sort_failures
from squid_bot.integrase.second_tries import MAIN, SecondTries
from squid_bot.outlook import Outlook
from squid_bot.store.states import IssueState, PullState
from squid_bot.store.store import REVERTED, Store
from squid_bot.store.table import Cell
from squid_bot.text import listing
from squid_bot.triage.model import Digest, Failure

MOST_REPAIRS = 3  # in one incident; after that the waiting pull requests ask the owner
WATCH_SECONDS = 30


class Incident(Struct, frozen=True):
    started_at: float
    digest: Digest  # of the red commit that the remedy in hand is for
    culprit: str | None = None
    revert: int | None = None  # a pull request
    reverted: bool = False
    issue: int | None = None
    repairs: int = 0
    rechecked_after: int | None = None  # the repair's run whose getting stuck had the checks run again


class MainHistory(Struct, frozen=True):
    greens: tuple[str, ...] = ()  # the last two commits that CI passed, the newest first
    incident: Incident | None = None

    def unmended(self, base: Base) -> tuple[str, ...]:
        """A failure goes out of view while it is run again, or behind newer commits, but main is no less red."""
        if self.incident is None or not any(commit.checks or commit.runs for commit in base.commits):
            return ()
        digest, shas = self.incident.digest, [commit.sha for commit in base.commits]
        since = base.commits[: shas.index(digest.head_sha) + 1] if digest.head_sha in shas else base.commits
        return tuple(failure.check for failure in digest.failed if failure.run_id and _is_open(failure.check, since))


def _can_be_rerun(failure: Failure, base: Base) -> bool:
    return any(commit.rerunnable(failure.run_id) for commit in base.commits)


def _is_open(name: str, commits: Sequence[CommitChecks]) -> bool:
    """The check has no result on any of these, and it is not that main has stopped running it."""
    if any(results_on(commit, name) for commit in commits):
        return False
    began = any(check.state != "skipped" for commit in commits for check in commit.named(name))
    return began or not any(map(ran_to_its_end, commits))


def main_history(store: Store) -> Cell[MainHistory]:
    return Cell(store.database, "main_history", MainHistory)


@dataclass
class MainWatch:
    settings: Shepherd
    forge: Forge
    store: Store
    digests: LazyDigests
    second_tries: SecondTries
    reruns: MainReruns
    finder: CulpritFinder
    remedies: Remedies
    clock: Clock

    def __post_init__(self) -> None:
        self._cell = main_history(self.store)

    def tend(self, facts: Facts) -> Outlook:
        digest, rerunning = self._real_failures(facts)
        history = self._cell.get()
        if history.incident and history.incident.revert and not history.incident.reverted:
            history = self._keep(self._follow_revert(history.incident))
        if (green := _newest_green(facts)) and green not in history.greens:
            self._cell.put(history := replace(history, greens=(green, *history.greens[:1])))
        if digest:
            return Outlook.joined([rerunning, self._remedy(history, digest, facts)])
        if history.incident and facts.main_health != "red" and _has_recovered(facts, history.incident):
            self._close(history.incident, facts.base.name)
        tip = facts.base.commits[0]  # whose result may yet call for a repair
        return Outlook.joined([rerunning, Outlook(tip.running and facts.now < (tip.first_seen_at or 0) + 6 * HOUR)])

    def _real_failures(self, facts: Facts) -> tuple[Digest | None, Outlook]:
        """Reruns the rest, if they are the tip's: an older commit's would soon be overtaken."""
        failing = [commit for commit in facts.base.commits if set(commit.checks) & set(facts.main_failures)]
        tip = facts.base.commits[0]
        commit = failing[0] if failing else tip
        required = any(check.failed and check.name in facts.required for check in commit.checks)
        found = [f for f in self.digests.of_commit(commit).failed if not facts.ignores(f.check)] if required else []
        self.second_tries.collect(MAIN)
        tried = self.second_tries.of_main(commit, found)
        if self.second_tries.tend(MAIN, tried.due):
            return None, Outlook(True, self.clock.now() + WATCH_SECONDS)
        failures = sort_failures(commit, tried.failures, self.reruns.forgiven(commit))
        outlook = (
            Outlook(busy=True) if found and commit is not tip and tip.running else self.reruns.tend(commit, failures)
        )
        if failures.real and failing:
            return Digest(None, commit.sha, failures.real), outlook
        if facts.screen and facts.screen.main_failures:
            return Digest(None, facts.screen.main_failed_at, facts.screen.main_failures), outlook
        return None, outlook

    def _remedy(self, history: MainHistory, digest: Digest, facts: Facts) -> Outlook:
        incident = history.incident or self._open(digest, facts.base.name)
        if self.settings.on_red_main == "wait" or not self._needs_remedy(incident, digest, facts):
            return self._recheck_if_stuck(incident, digest, facts.base)
        red = digest.head_sha or facts.base.tip
        green = next((green for green in history.greens if green != red), None)
        search = self.finder.search(green, red, digest.failed, seen_by_ci=bool(facts.main_failures))
        if not search.finished:
            return Outlook(True, self.clock.now() + WATCH_SECONDS)
        culprit = search.suspects[0] if len(search.suspects) == 1 and not incident.repairs else None
        may_revert = self.settings.on_red_main == "revert" and incident.revert is None
        if culprit and may_revert and (confirming := self._confirm(digest, facts)):
            return confirming
        incident = replace(incident, digest=digest, culprit=incident.culprit or culprit)
        was_confirmed = search.failed_here or all(_can_be_rerun(failure, facts.base) for failure in digest.failed)
        may_revert = may_revert and was_confirmed
        if culprit and may_revert and (number := self.remedies.open_revert(culprit, digest)):
            self._record(replace(incident, revert=number), "revert", number, f"PR #{number} reverts {culprit[:8]}")
        else:
            number = self.remedies.open_repair_issue(digest, search.suspects)
            incident = replace(incident, issue=number, repairs=incident.repairs + 1)
            self._record(incident, "repair", number, f"#{number} opened to repair {facts.base.name}")
        return Outlook(True, self.clock.now())

    def _confirm(self, digest: Digest, facts: Facts) -> Outlook | None:
        """One failure may be a flake, so it is run again before a commit is reverted. None once it has been."""
        failures = {failure.run_id: failure for failure in digest.failed}
        for commit in facts.base.commits:
            first_tries = (run.id for run in commit.runs if run.attempt == 1 and run.can_be_rerun)
            if unconfirmed := {run_id: failures[run_id] for run_id in first_tries if run_id in failures}:
                return Outlook.joined(
                    [Outlook(busy=True), self.reruns.tend(commit, SortedFailures((), unconfirmed, ()))]
                )
        return None

    def _recheck_if_stuck(self, incident: Incident, digest: Digest, base: Base) -> Outlook:
        """An agent that finds nothing to repair suggests a flake that nobody has met before."""
        item = self.store.items.get(incident.issue) if incident.issue else None
        runs = {failure.run_id for failure in digest.failed if failure.run_id and _can_be_rerun(failure, base)}
        if item is None or item.state != IssueState.ASKING or item.run == incident.rechecked_after or not runs:
            return Outlook()
        message = f"the repair is stuck, so {self.forge.base_branch}'s failed checks are run again"
        self._record(replace(incident, rechecked_after=item.run), "rerunning", item.issue, message)
        for run_id in runs:
            self.forge.ci.rerun_failed(run_id)
        return Outlook(True, self.clock.now() + WATCH_SECONDS)

    def _needs_remedy(self, incident: Incident, digest: Digest, facts: Facts) -> bool:
        """The first, or the next when the last has had its chance and main's newest commit is red all the same."""
        failed_again = digest.head_sha == facts.base.tip != incident.digest.head_sha
        if incident.issue:
            return failed_again and incident.repairs < MOST_REPAIRS and self.forge.state_of(incident.issue) != "open"
        if incident.revert and not incident.reverted:
            verdict = self.store.pulls.get(incident.revert)
            return verdict is not None and verdict.state in (PullState.NEEDS_FIX, PullState.CLOSED)
        return failed_again or not incident.reverted

    def _follow_revert(self, incident: Incident) -> Incident:
        verdict = self.store.pulls.get(incident.revert or 0)
        if verdict is None or verdict.state != PullState.MERGED or incident.culprit is None:
            return incident
        self.remedies.delete_revert_branch(incident.culprit, verdict.head)
        if item := self.remedies.item_merged_as(incident.culprit):
            self.remedies.requeue(item, incident.digest)
        message = f"{incident.culprit[:8]} is reverted" + (f", and #{item.issue} is open again" if item else "")
        incident = replace(incident, reverted=True)
        self._record(incident, REVERTED, incident.revert, message, issue=item.issue if item else None)
        return incident

    def _open(self, digest: Digest, main: str) -> Incident:
        incident = Incident(self.clock.now(), digest)
        failed = listing(failure.check for failure in digest.failed)
        self._record(incident, "main-red", None, f"{main} is red, so merging has stopped: {failed} failed")
        return incident

    def _close(self, incident: Incident, main: str) -> None:
        self.finder.stop()
        if incident.issue and self.forge.state_of(incident.issue) == "open":
            self.forge.close_issue(incident.issue)
        if incident.revert and self.forge.state_of(incident.revert) == "open":
            self.forge.close_pull_request(incident.revert)
        seconds = self.clock.now() - incident.started_at
        with self.store.transaction():
            self._keep(None)
            self.store.main.put(replace(self.store.main.get(), recovered_at=self.clock.now()))
            self.store.ledger.add(
                "main-green", None, f"{main} is green again after {duration(seconds)}", seconds=seconds
            )

    def _record(self, incident: Incident, event: str, number: int | None, message: str, **data: object) -> None:
        culprit_pr = self.remedies.pull_merged_as(incident.culprit) if incident.culprit else None
        with self.store.transaction():
            self._keep(incident)
            self.store.ledger.add(event, number, message, culprit=incident.culprit, culprit_pr=culprit_pr, **data)

    def _keep(self, incident: Incident | None) -> MainHistory:
        history = replace(self._cell.get(), incident=incident)
        self._cell.put(history)
        return history


def _is_green(commit: CommitChecks, facts: Facts) -> bool:
    states = {check.state for check in commit.checks if check.name in facts.required} - {"skipped"}
    return states == {"success"} and not commit.running


def _newest_green(facts: Facts) -> str | None:
    if facts.screen and facts.screen.main_failures:  # CI's green says nothing of what only `verify` sees
        return None
    return next((commit.sha for commit in facts.base.commits if _is_green(commit, facts)), None)


def _has_recovered(facts: Facts, incident: Incident) -> bool:
    """While the red commit is being rerun, the result that shows is an older commit's, which is no recovery."""
    for commit in facts.base.commits:
        if _is_green(commit, facts):
            return True
        if commit.sha == incident.digest.head_sha:
            break
    return not any(commit.checks for commit in facts.base.commits) and all(
        f.job_id is None for f in incident.digest.failed
    )
