"""Gathers the facts for one reading of the forge. It writes nothing, so `why` and `--dry-run` use it too."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field
from dataclasses import replace as with_changes
from itertools import takewhile

from msgspec.structs import replace

from squid_bot.checks.fork_sightings import ForkSightings
from squid_bot.clock import Clock
from squid_bot.config.schema import Config
from squid_bot.errors import NotFound, ServiceError, SquidError
from squid_bot.forge import labels
from squid_bot.forge.lookups import issue_of, requests_on
from squid_bot.forge.model import Base, CommitChecks, Issue, PullRequest, Reference, Snapshot
from squid_bot.forge.protocol import Forge
from squid_bot.forge.references import dependencies_in
from squid_bot.forge.remarks import notes_after, without_markers
from squid_bot.git.clone import Clone, Fits
from squid_bot.integrase import matrix_rules
from squid_bot.integrase.decisions import Merge
from squid_bot.integrase.facts import DependencyState, Facts, has_verdict
from squid_bot.integrase.lazy_digests import LazyDigests
from squid_bot.integrase.main_health import main_history
from squid_bot.integrase.policy import is_labelled
from squid_bot.integrase.screening import Screener
from squid_bot.integrase.second_tries import SecondTries, SecondTry
from squid_bot.integrase.update_line import line_of
from squid_bot.store.pulls import MainRecord, PullRecord
from squid_bot.store.questions import APPROVAL
from squid_bot.store.right_of_way import merges_held_back
from squid_bot.store.states import PullState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.subjects import Kind, Subject
from squid_bot.store.work import IssueRecord
from squid_bot.triage.model import Digest

MOST_COMMITS_REMEMBERED = 200


@dataclass(frozen=True)
class PullsView:
    prs: list[PullRequest]  # those that are ours to judge
    facts: Facts
    main: MainRecord
    fault: SquidError | None  # the first that was met in asking about one of them
    second_tries: dict[int, SecondTry]  # that are due


@dataclass(frozen=True)
class PullFacts:
    """One pull request, with all that had to be asked about it."""

    pr: PullRequest
    record: PullRecord
    digest: Digest | None = None
    dependency_states: dict[Reference, DependencyState] = field(default_factory=dict)
    objection: str | None = None
    fault: SquidError | None = None
    second_try: SecondTry | None = None


class PullObserver:
    def __init__(
        self,
        config: Config,
        forge: Forge,
        store: Store,
        clone: Clone,
        digests: LazyDigests,
        screener: Screener | None,
        second_tries: SecondTries,
        clock: Clock,
        checks_are_batched: bool,
    ) -> None:
        self._checks_are_batched = checks_are_batched
        self._second_tries = second_tries
        self._screener = screener
        self._history = main_history(store)
        self._settings = config.shepherd
        self._tiers = config.promoter.tiers
        self._forge = forge
        self._store = store
        self._fits = Fits(clone)
        self._forks = ForkSightings(store.database)
        self._digests = digests
        self._clock = clock
        self._merged: set[Reference] = set()  # dependencies; a merge is for ever, so each is asked about once
        self._objections: dict[int, str | None] = {}  # one that stood is asked about each time, until it is gone

    def read(self, snapshot: Snapshot, only: Container[int] | None = None, about_to_merge: bool = False) -> PullsView:
        fleet = {item.pr: item for item in self._store.items.on(LIVE) if item.pr}
        known = {record.number: record for record in self._store.pulls.on(LIVE)}
        recorded = {it.number: it.after for it in self._store.dependencies.all()}
        dependencies: dict[Reference, tuple[Reference, ...]] = {
            pr.number: tuple(dict.fromkeys([*dependencies_in(pr.body, self._forge.home), *recorded.get(pr.number, ())]))
            for pr in snapshot.pull_requests
        }
        seen = [
            self._see(pr, known.get(pr.number), snapshot.base, dependencies, fleet.get(pr.number), about_to_merge)
            for pr in map(self._forks.dated, snapshot.pull_requests)
            if only is None or pr.number in only
            if pr.number in fleet or is_labelled(pr) or (pr.checks.unreadable and pr.number in known)
        ]
        in_line = [it for it in known.values() if it.first_in_line or it.state == PullState.BEHIND]
        troubled = self.troubled() if in_line else ()
        history, due = self._history.get(), {it.pr.number: it.second_try for it in seen if it.second_try}
        facts = Facts(
            now=self._clock.now(),
            settings=self._settings,
            base=snapshot.base,
            records={it.pr.number: it.record for it in seen},
            fleet=fleet,
            digests={it.pr.number: it.digest for it in seen if it.digest},
            dependencies=dependencies,
            objections={it.pr.number: it.objection for it in seen if it.objection},
            unmended_on_main=history.unmended(snapshot.base),
            screen=self._screener.facts(snapshot.base) if self._screener else None,
            line=line_of((record for record in in_line if record.number not in troubled), self._clock.now()),
            dependency_states={number: state for it in seen for number, state in it.dependency_states.items()},
            checks_are_batched=self._checks_are_batched,
            main_is_in_doubt=self._screener is not None and history.incident is None,
            second_tries=frozenset(due),
            yielding=merges_held_back(list(fleet.values()), known, self._clock.now()),
        )
        main = _main_after(self._store.main.get(), facts)
        # A merge whose outcome could not be read may have happened.
        in_doubt = sum(record.state == Merge.state and number not in dependencies for number, record in known.items())
        unverified = len(main.unverified_merges) + min(in_doubt, self._settings.max_unverified_merges - 1)
        facts = with_changes(facts, unverified_merges=unverified * main.runs_checks)
        fault = next((it.fault for it in seen if it.fault), None)
        return PullsView([it.pr for it in seen], facts, main, fault, due)

    def troubled(self) -> set[int]:
        """The pull requests whose turns hang, or fail repeatedly. They must hold up no other."""
        now = self._clock.now()
        setbacks = (it for it in self._store.setbacks.all() if it.subject.kind == Kind.PR and it.holds_at(now))
        return {it.subject.number for it in setbacks if it.retry_at is None or it.faults > 1}

    def _objection(self, item: IssueRecord, pr: PullRequest) -> str | None:
        """Read just before a merge, and while in a merge queue, as the promoter may be behind, or not running."""
        wholes = (it for it in self._store.ancestors_of(item) if it.live)
        if objection := next(filter(None, (self._objection_to_its_issue(it, pr) for it in (*wholes, item))), None):
            return objection
        requests, _ = requests_on(self._forge, pr, item.feedback_handled)
        latest = self._store.items.get(item.issue) or item  # read last, as its turn settles requests meanwhile
        if latest.approved_head != item.approved_head:
            return "its approval has just changed"
        return "changes to it were asked for" if requests else None

    def _objection_to_its_issue(self, item: IssueRecord, pr: PullRequest) -> str | None:
        questions = (it for it in self._store.questions.live().values() if it.number == item.issue)
        about_setback = Subject(Kind.ISSUE, item.issue).topic  # where to try again is no objection
        answers = (it.answer for it in questions if it.topic != about_setback or it.is_answered_with_a_drop)
        if refusal := next((answer for answer in answers if answer and answer.key != APPROVAL), None):
            return f"you answered “{refusal.label}”"
        if self._store.requests.of(item.issue):
            return "you have steered it, or taken it over"
        issue = issue_of(self._forge, pr, item.issue)
        if issue.state != "open" or not issue.labels.keys() & self._tiers:
            return f"its issue #{item.issue} was closed, or lost its label"
        return "changes to it were asked for" if self._has_news(item, issue) else None

    def _has_news(self, item: IssueRecord, issue: Issue) -> bool:
        """A writer's edit or comment that the issue's own turn has yet to hear."""
        is_a_writers = (issue.edited_by_stranger_at or 0) < item.queued_at
        if is_a_writers and item.says_otherwise(issue.title, without_markers(issue.body)):
            return True
        if issue.comment_count in (0, item.comment_count):
            return False
        return bool(notes_after(self._forge.comments(item.issue), item.last_comment or 0))

    def _see(
        self,
        pr: PullRequest,
        known: PullRecord | None,
        base: Base,
        depends: Mapping[Reference, tuple[Reference, ...]],
        item: IssueRecord | None,
        about_to_merge: bool,
    ) -> PullFacts:
        """A fault in asking about one pull request makes only that one unreadable."""
        try:
            record = self._record(pr, known)
            if item is None and (issue := labels.issue_of_branch(pr.branch)):
                self._store.items.get(issue)  # raises if it only seems to be a person's, as its record is unreadable
            if pr.checks.unreadable:
                return PullFacts(pr, record)
            if pr.mergeable is None and record.conflicted:  # unknown again after each move of main
                pr = replace(pr, mergeable=False)
            if pr.base == base.name and (item or self._screener or pr.branch.startswith(labels.FLEET_BRANCH_PREFIX)):
                pr = self._as_our_git_sees_it(pr, base, item)
            if matrix_rules.is_asked_for(pr) and (workflow := self._settings.matrix_workflow):
                pr = replace(pr, checks=_joined(pr.checks, workflow, self._forge.ci.dispatched(workflow, pr.head)))
            wanted = (item or labels.MERGE in pr.labels) and _has_failed(pr)
            states = {n: "open" if n in depends else self._dependency_state(n) for n in depends[pr.number]}
            must_ask = about_to_merge or pr.enqueued or self._objections.get(pr.number)
            objection = self._objection(item, pr) if item and must_ask else None
            self._objections[pr.number] = objection
            if not wanted:
                return PullFacts(pr, record, None, states, objection)
            digest = self._digests.of(pr, base)
            found = self._second_tries.of_pull(pr, base.tip, digest.failed, is_the_fleets=item is not None)
            return PullFacts(pr, record, replace(digest, failed=found.failures), states, objection, None, found.due)
        except SquidError as error:
            if isinstance(error, ServiceError) and error.retry_at:
                raise
            # The old record stays, even for a new head: it may hold an approval to carry forward.
            unreadable = replace(pr, checks=replace(pr.checks, unreadable=str(error)))
            return PullFacts(unreadable, known or self._fresh_record(pr), fault=error)

    def _as_our_git_sees_it(self, pr: PullRequest, base: Base, item: IssueRecord | None) -> PullRequest:
        """A forge knows neither the owner's merge drivers, nor which commits main has lost."""
        is_ours = pr.branch.startswith(labels.FLEET_BRANCH_PREFIX)  # a person may mean to bring a commit back
        once_on_main = self._store.once_on_main(item.issue if item else None) if is_ours else ()
        fit = self._fits.of(pr.head, base.tip, once_on_main)
        if fit.dropped:
            return replace(pr, obstacle=f"it would bring back {fit.dropped[:8]}, which {base.name} has dropped")
        return replace(pr, mergeable=False) if fit.merged.conflicts else pr

    def _record(self, pr: PullRequest, known: PullRecord | None) -> PullRecord:
        if known and known.head == pr.head:
            return replace(known, title=pr.title)
        fresh = replace(self._fresh_record(pr), redrafting=bool(known and known.redrafting))
        if known is None or not known.update_requested_at:
            return fresh
        fresh = replace(fresh, first_in_line=known.first_in_line)
        if self._forge.is_branch_update(known.head, pr.head):
            return replace(
                fresh,
                updated_from=known.head,
                inherits_approval=known.approved_at_update,
                update_onto=known.update_onto,
            )
        return fresh

    def _fresh_record(self, pr: PullRequest) -> PullRecord:
        return PullRecord(pr.number, pr.title, pr.head, head_seen_at=self._clock.now())

    def _dependency_state(self, reference: Reference) -> DependencyState:
        if reference in self._merged:
            return "merged"
        try:
            state = (
                self._state_here(reference) if isinstance(reference, int) else self._forge.state_elsewhere(reference)
            )
        except NotFound:
            return "missing"
        if state == "merged":
            self._merged.add(reference)
        return state

    def _state_here(self, number: int) -> DependencyState:
        known = self._store.pulls.get(number) or self._store.items.get(number)
        return "merged" if known and known.state == "merged" else self._forge.state_of(number)


def _joined(own: CommitChecks, workflow: str, matrix: CommitChecks) -> CommitChecks:
    """The matrix run is awaited, triaged and rerun like any other. Renamed, its jobs satisfy no required check."""
    jobs = tuple(replace(job, name=f"{workflow}: {job.name}") for job in matrix.checks)
    return replace(own, checks=own.checks + jobs, runs=own.runs + matrix.runs)


def _has_failed(pr: PullRequest) -> bool:
    return pr.mergeable is False or any(check.failed for check in pr.checks.checks)


def _main_after(main: MainRecord, facts: Facts) -> MainRecord:
    """What is remembered of main, brought up to this reading."""
    reported = any(commit.checks or commit.runs for commit in facts.base.commits)
    in_view = {check.name for commit in facts.base.commits for check in commit.checks}
    awaited = tuple(name for name in facts.required if name in in_view or name in main.awaited)
    seen = dict.fromkeys([*(commit.sha for commit in facts.base.commits), *main.seen])
    return MainRecord(
        health=facts.main_health,
        # A burst of merges can push every checked commit out of view, so that alone does not make main check-less.
        runs_checks=reported or (main.runs_checks and bool(main.unverified_merges)),
        unverified_merges=_still_unverified(main.unverified_merges, facts.base, awaited),
        awaited=awaited,
        seen=tuple(seen)[:MOST_COMMITS_REMEMBERED],
        recovered_at=main.recovered_at,
        name=facts.base.name,
    )


def _still_unverified(merges: Iterable[str], base: Base, awaited: tuple[str, ...]) -> tuple[str, ...]:
    """Ours, and anyone else's commit whose checks began and gave no verdict."""
    newer = list(takewhile(lambda commit: not has_verdict(commit, awaited), base.commits))
    if len(newer) < len(base.commits):
        merges = [merge for merge in merges if any(commit.sha == merge for commit in newer)]
    undecided = (commit.sha for commit in reversed(newer) if commit.runs or commit.checks)
    return tuple(dict.fromkeys([*merges, *undecided]))[-1000:]
