"""Gets a red main green again: by a rerun, an issue for its repair, or a revert. Each remedy is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct, field
from msgspec.structs import replace

from squid_bot.checks.results import Commands
from squid_bot.checks.trials import Trials
from squid_bot.clock import Clock
from squid_bot.config.schema import CheckSettings, Config, Shepherd
from squid_bot.evidence.protection import Protection
from squid_bot.forge import labels
from squid_bot.forge.model import CommitChecks
from squid_bot.forge.protocol import Forge
from squid_bot.git.clone import Clone
from squid_bot.integrase.check_rules import FLAKE_RERUNS, INFRA_RERUNS, REQUEST_SECONDS
from squid_bot.outlook import Outlook
from squid_bot.store.pulls import RerunRequest
from squid_bot.store.questions import Choice
from squid_bot.store.store import REVERTED, Store
from squid_bot.store.table import Cell
from squid_bot.store.work import IssueRecord
from squid_bot.text import fenced, listing, one_line
from squid_bot.triage.model import Digest, Failure, render_for_posting

TOPIC = "recovery:reruns"
RETRY = Choice("retry", "Try again", "run those checks again, with a fresh budget")

MOST_SUSPECTS = 200
_OWNER = "recovery"  # of its trials


@dataclass(frozen=True)
class SortedFailures:
    real: tuple[Failure, ...]
    to_rerun: dict[int, Failure]  # by workflow run
    hopeless: tuple[Failure, ...]  # the environment's fault, and no rerun is left or would help


def sort_failures(commit: CommitChecks, failures: Sequence[Failure], forgiven: dict[int, int]) -> SortedFailures:
    """Whether each failure on main is worth running again, rather than repairing."""
    real, to_rerun, hopeless = [], {}, []
    for failure in failures:
        run = commit.rerunnable(failure.run_id)
        budget = {"infra": INFRA_RERUNS, "flake": FLAKE_RERUNS}.get(failure.triage, 0)
        if run and not failure.needs_owner and run.attempt - 1 - forgiven.get(run.id, 0) < budget:
            to_rerun[run.id] = failure
        elif failure.triage == "infra":
            hopeless.append(failure)
        elif failure.conclusion != "cancelled":  # which is no verdict on the code
            real.append(failure)
    return SortedFailures(tuple(real), to_rerun, tuple(hopeless))


class RerunRequests(Struct, frozen=True):
    commit: str = ""
    made: dict[int, RerunRequest] = field(default_factory=dict)  # by workflow run
    forgiven: dict[int, int] = field(default_factory=dict)


class MainReruns:
    """Reruns main's checks when they failed for no fault of the code."""

    def __init__(self, settings: Shepherd, forge: Forge, store: Store, clock: Clock) -> None:
        self._spacing = settings.rerun_spacing_seconds
        self._forge = forge
        self._store = store
        self._clock = clock
        self._cell = Cell(store.database, "main_reruns", RerunRequests)

    def forgiven(self, commit: CommitChecks) -> dict[int, int]:
        return self._requests(commit).forgiven

    def tend(self, commit: CommitChecks, failures: SortedFailures) -> Outlook:
        self._ask_or_apply(commit, failures)
        outlooks = []
        for run in (run for run in commit.runs if run.id in failures.to_rerun and run.finished):
            requests, now = self._requests(commit), self._clock.now()
            last = requests.made.get(run.id)
            due = last.at + (REQUEST_SECONDS if last.attempt == run.attempt else self._spacing) if last else now
            if now >= due:
                self._cell.put(replace(requests, made={**requests.made, run.id: RerunRequest(run.attempt, now)}))
                self._forge.ci.rerun_failed(run.id)
                failure = failures.to_rerun[run.id]
                message = f"{self._forge.base_branch}'s {failure.check} is run again: {failure.reason}"
                self._store.ledger.add("rerunning", None, message)
            outlooks.append(Outlook(True, due))
        return Outlook.joined(outlooks)

    def settle(self) -> None:
        if TOPIC in self._store.questions.live():
            self._store.questions.withdraw(TOPIC, f"{self._forge.base_branch} no longer fails that way")

    def _ask_or_apply(self, commit: CommitChecks, failures: SortedFailures) -> None:
        question = self._store.questions.live().get(TOPIC)
        if not failures.hopeless:
            self.settle()
        elif question and question.answer:
            with self._store.transaction():
                self._cell.put(RerunRequests(commit.sha, forgiven={run.id: run.attempt - 1 for run in commit.runs}))
                self._store.questions.mark_applied(question, "the checks get a fresh budget of reruns")
            blocked = (commit.rerunnable(failure.run_id) for failure in failures.hopeless if failure.needs_owner)
            for run_id in {run.id for run in blocked if run}:
                self._forge.ci.rerun_failed(run_id)
        else:
            context = "\n".join(f"{failure.check}: {failure.reason}" for failure in failures.hopeless)
            words = f"The checks on {self._forge.base_branch} cannot run. Try them again?"
            self._store.questions.ask(TOPIC, words, (RETRY,), context=context)

    def _requests(self, commit: CommitChecks) -> RerunRequests:
        requests = self._cell.get()
        return requests if requests.commit == commit.sha else RerunRequests(commit.sha)


@dataclass(frozen=True)
class CulpritSearch:
    suspects: Sequence[str]  # oldest first; a single one is the culprit
    finished: bool = True
    failed_here: bool = False  # the culprit was seen to fail on this machine, twice


class CulpritFinder:
    """Finds the commit that broke main, by bisecting on this machine."""

    def __init__(self, verify: Commands, trials: Trials, clone: Clone) -> None:
        self._verify = verify
        self._trials = trials
        self._clone = clone

    def search(self, green: str | None, red: str, failures: Sequence[Failure], seen_by_ci: bool) -> CulpritSearch:
        """Takes one step, and is called again until it has finished."""
        self._trials.collect(_OWNER)
        self._clone.bring(red)
        history = self._clone.history(red, MOST_SUSPECTS + 1)[::-1]
        if green not in history:
            return CulpritSearch(())
        line = history[history.index(green) :]
        if self._trials.running(_OWNER):
            return CulpritSearch(line[1:], finished=False)
        # CI has judged both ends. A failure that only `verify` sees may be older than the green one.
        for commands in self._ways_to_test(failures) if len(line) > 2 or not seen_by_ci else ():
            if search := self._bisect(line, commands):
                return search
        return CulpritSearch(line[1:] if seen_by_ci else ())

    def stop(self) -> None:
        self._trials.abandon(_OWNER)
        self._trials.collect(_OWNER)

    def _ways_to_test(self, failures: Sequence[Failure]) -> list[Commands]:
        """Just the failed tests are quickest, if they run here at all."""
        if not self._verify:
            return []
        narrow = {
            failure.check: CheckSettings(failure.repro) for failure in failures if failure.tests and failure.repro
        }
        return [narrow, self._verify] if narrow else [self._verify]

    def _bisect(self, line: Sequence[str], commands: Commands) -> CulpritSearch | None:
        """None if these commands do not tell the green end from the red one."""
        good, bad = 0, len(line) - 1
        for position, expected in ((bad, "failed"), (good, "passed")):
            if (verdict := self._verdict(line[position], commands)) != expected:
                return None if verdict else CulpritSearch(line[1:], finished=False)
        while bad - good > 1:
            middle = (good + bad) // 2
            verdict = self._verdict(line[middle], commands)
            if verdict not in ("passed", "failed"):
                return CulpritSearch(line[good + 1 : bad + 1], finished=verdict is not None)
            good, bad = (middle, bad) if verdict == "passed" else (good, middle)
        return CulpritSearch([line[bad]], failed_here=True)

    def _verdict(self, commit: str, commands: Commands) -> str | None:
        """None when it had to start a trial to find out. A single failure may be a flake, so it takes two."""
        tree = self._clone.tree_of(commit)
        attempts = self._trials.results.attempts(tree, commands)
        if attempts and [attempt.verdict for attempt in attempts] != ["failed"]:
            return attempts[-1].verdict
        self._trials.start(_OWNER, commit, tree, commands, f"{commit[:8]}, to find what broke the base branch")
        return None


class Remedies:
    def __init__(self, config: Config, forge: Forge, store: Store, clone: Clone) -> None:
        self._tiers = config.promoter.tiers
        self._protection = Protection(config, clone)
        self._forge = forge
        self._store = store
        self._clone = clone

    def open_repair_issue(self, digest: Digest, suspects: Sequence[str]) -> int:
        for issue in self._forge.issues([labels.FIXES_MAIN]):
            if issue.labels[labels.FIXES_MAIN].by_writer:
                return issue.number
        main, checks = self._forge.base_branch, listing(failure.check for failure in digest.failed)
        parts = [f"Nothing else merges until {main} passes again. Repair the cause; do not weaken or remove a check."]
        parts += ["It fails like this:", fenced(render_for_posting(digest))]
        if suspects:
            named = "\n".join(map(self._clone.describe, suspects[-20:]))
            parts += [
                "This commit broke it:" if len(suspects) == 1 else "One of these commits broke it:",
                fenced(named),
            ]
        title = one_line(f"Repair {main}: {checks} failed", 200)
        return self._forge.create_issue(title, "\n\n".join(parts), (labels.FIXES_MAIN, self._tiers[0]))

    def open_revert(self, culprit: str, digest: Digest) -> int | None:
        """None if it cannot be undone cleanly, needs the owner's approval, or would only go round once more."""
        if self._protection.among(self._clone.changed_paths(f"{culprit}^", culprit), culprit):
            return None
        item, branch = self.item_merged_as(culprit), _branch_reverting(culprit)
        if item and any(event.data["issue"] == item.issue for event in self._store.ledger.of_kind(REVERTED)):
            return None
        title = f"Revert {one_line(self._clone.describe(culprit), 150)}"
        existing = self._forge.find_pull_request(branch)
        if existing is None and not self._push_revert(culprit, branch, title):
            return None
        body = f"That commit broke {self._forge.base_branch}:\n\n{fenced(render_for_posting(digest))}"
        number = existing.number if existing else self._forge.open_draft(branch, title, body)
        for label in (labels.FIXES_MAIN, labels.MERGE):
            self._forge.add_label(number, label)
        return number

    def _push_revert(self, culprit: str, branch: str, title: str) -> bool:
        clone = self._clone
        if clone.remote_tip(branch):
            return True
        tip = clone.fetch(self._forge.base_branch)
        merged = clone.transplant(f"{culprit}^", culprit, tip)
        if not clone.is_ancestor(culprit, tip):  # the owner has dropped it
            return False
        if not merged.conflicts:
            clone.push(clone.commit(merged.tree, (tip,), title), branch)
        return not merged.conflicts

    def delete_revert_branch(self, culprit: str, head: str) -> None:
        self._clone.delete_remote_branch(_branch_reverting(culprit), head)

    def requeue(self, item: IssueRecord, digest: Digest) -> None:
        """Its next brief has the comment, and so the reason."""
        report = fenced(render_for_posting(digest))
        note = f"This issue's edit was reverted, as it broke {self._forge.base_branch}:\n\n{report}"
        if all(comment.body != note for comment in self._forge.comments(item.issue)):
            self._forge.add_comment(item.issue, note)
        self._forge.reopen_issue(item.issue)
        # A new label approves the text as it is now, which is not ours to do if a stranger has changed it.
        if (self._forge.issue(item.issue).edited_by_stranger_at or 0) < item.queued_at:
            self._forge.add_label(item.issue, self._tiers[min(item.tier, len(self._tiers) - 1)])

    def pull_merged_as(self, commit: str) -> int | None:
        return next(
            (event.number for event in self._store.ledger.of_kind("merged") if event.data["commit"] == commit), None
        )

    def item_merged_as(self, commit: str) -> IssueRecord | None:
        number = self.pull_merged_as(commit)
        return self._store.item_for(number) if number else None


def _branch_reverting(culprit: str) -> str:
    return f"{labels.FLEET_BRANCH_PREFIX}revert-{culprit[:8]}"
