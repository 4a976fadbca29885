"""A hosted forge whose checks include those that run on this box. Whoever reads it need not tell them apart."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from squid_bot.checks.fork_sightings import ForkSightings
from squid_bot.checks.heads import is_wanted, why_not_run
from squid_bot.checks.local_checks import LocalChecks
from squid_bot.checks.statuses import StatusPosts
from squid_bot.config.schema import STATUS_PREFIX
from squid_bot.forge.model import NOT_RUN, Base, Check, CommitChecks, JobDetails, PullRequest, Snapshot, WorkflowRun
from squid_bot.forge.protocol import Ci, Forge

IDS_ABOVE = 10**15  # this box's runs and jobs: far beyond any forge's, and still exact in JSON


class JoinedCi:
    def __init__(self, theirs: Ci, ours: LocalChecks) -> None:
        self._theirs = theirs
        self._ours = ours

    def _owner_of(self, run_or_job: int) -> Ci:
        return self._ours if run_or_job > IDS_ABOVE else self._theirs

    def label_starts_jobs(self, commit: str) -> bool:
        return self._theirs.label_starts_jobs(commit)

    def rerun_failed(self, run_id: int) -> None:
        self._owner_of(run_id).rerun_failed(run_id)

    def dispatch(self, workflow: str, branch: str) -> None:
        self._theirs.dispatch(workflow, branch)

    def dispatched(self, workflow: str, head: str) -> CommitChecks:
        return self._theirs.dispatched(workflow, head)

    def job_log(self, job_id: int) -> Iterator[bytes]:
        return self._owner_of(job_id).job_log(job_id)

    def job_details(self, job_id: int) -> JobDetails:
        return self._owner_of(job_id).job_details(job_id)

    def workflow_runs(self, since: float, until: float) -> list[WorkflowRun]:
        runs = [*self._theirs.workflow_runs(since, until), *self._ours.workflow_runs(since, until)]
        return sorted(runs, key=lambda run: run.created_at)

    def jobs(self, run_id: int) -> list[Check]:
        return self._owner_of(run_id).jobs(run_id)


class JoinedForge:
    runs_checks_here = True

    def __init__(
        self, forge: Forge, checks: LocalChecks, posts: StatusPosts, forks: ForkSightings, verify_forks: bool
    ) -> None:
        self._forge = forge
        self._checks = checks
        self._own_names = {name.casefold() for name in checks.required}  # a status's name ignores case
        self._posts = posts
        self._forks = forks
        self._verify_forks = verify_forks
        self.ci = JoinedCi(forge.ci, checks)

    def __getattr__(self, name: str) -> Any:
        """All that is not about checks is the forge's own."""
        return getattr(self._forge, name)

    def snapshot(self, only: int | None = None, with_comments: bool = False) -> Snapshot:
        snapshot = self._forge.snapshot(only, with_comments)
        return Snapshot(self._base(snapshot.base), tuple(map(self._pull, snapshot.pull_requests)))

    def pull_request(self, number: int) -> PullRequest:
        return self._pull(self._forge.pull_request(number))

    def find_pull_request(self, branch: str) -> PullRequest | None:
        pr = self._forge.find_pull_request(branch)
        return self._pull(pr) if pr else None

    def _base(self, base: Base) -> Base:
        commits = []
        for theirs in base.commits:
            ours = self._checks.results(theirs.sha, None)
            commits.append(self._joined(theirs, self._with_those_to_come(ours) if theirs.sha == base.tip else ours))
        others = frozenset(name for name in base.required if name.casefold() not in self._own_names)
        return replace(base, commits=tuple(commits), required=others | self._checks.required)

    def _pull(self, pr: PullRequest) -> PullRequest:
        pr = self._forks.dated(pr)
        checks = self._joined(pr.checks, self._own_checks_on(pr))
        if pr.fork:  # when this box first checked a commit says nothing of when it came to this pull request
            checks = replace(checks, first_seen_at=pr.checks.first_seen_at)
        return replace(pr, checks=checks)

    def _own_checks_on(self, pr: PullRequest) -> CommitChecks:
        ours = self._checks.results(pr.head, pr.number)
        if pr.checks.unreadable or not is_wanted(pr, self._forge.base_branch):
            return ours
        if reason := why_not_run(pr, self._verify_forks):
            names = sorted(self._checks.required)
            return CommitChecks(pr.head, tuple(Check(name, "blocked", NOT_RUN, summary=reason) for name in names))
        if pr.mergeable is not False:  # one that conflicts gets no run
            ours = self._with_those_to_come(ours, pr.draft)
        return replace(ours, checks=tuple(self._as_heard(pr.head, check) for check in ours.checks))

    def _with_those_to_come(self, ours: CommitChecks, draft: bool = False) -> CommitChecks:
        """A check that is yet to start here is pending."""
        begun = tuple(check for check in ours.checks if draft or check.state != "skipped")
        to_come = sorted(self._checks.required - {check.name for check in begun})
        return replace(ours, checks=(*begun, *(Check(name, "pending") for name in to_come)))

    def _as_heard(self, head: str, check: Check) -> Check:
        """A pass counts once the forge knows of it, as the branch's protection may ask for it too."""
        if check.state != "success" or self._posts.has_heard_of_a_pass(head, check.name):
            return check
        return replace(check, state="pending", conclusion=None)

    def _joined(self, theirs: CommitChecks, ours: CommitChecks) -> CommitChecks:
        checks = (*(check for check in theirs.checks if self._counts(theirs.sha, check)), *ours.checks)
        first_seen_at = theirs.first_seen_at or ours.first_seen_at
        return replace(theirs, checks=checks, runs=(*theirs.runs, *ours.runs), first_seen_at=first_seen_at)

    def _counts(self, commit: str, check: Check) -> bool:
        """Anyone who may post a status can give it one of our names, so only this box's records say how those stand.

        Under our prefix, another's check can hold up a merge and never allow one.
        """
        if not check.name.casefold().startswith(STATUS_PREFIX):
            return True
        if check.state in ("success", "skipped"):
            return False
        is_ours = check.name.casefold() in self._own_names or self._posts.has_posted(commit, check.name)
        return check.run_id is not None or not is_ours
