"""Holds a real repository on GitHub against what the fleet needs of it. Nothing here writes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Literal

from msgspec.structs import replace

from squid_bot.clock import HOUR, Clock
from squid_bot.errors import NotFound, SquidError
from squid_bot.finding import Finding
from squid_bot.forge.github.actions import Actions
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.results import stem_of
from squid_bot.forge.github.tracker import People
from squid_bot.forge.github.watch import probes_for
from squid_bot.forge.github.workflows import FOLDER
from squid_bot.forge.http import segment
from squid_bot.forge.model import Base, Check, CommitChecks, PullRequest, Snapshot
from squid_bot.forge.protocol import Forge
from squid_bot.forge.workflows import READY, UNREADABLE
from squid_bot.text import listing

# What an App needs: GitHub's key, the level, and what its settings page calls it, with the purpose.
PERMISSIONS = (
    ("contents", "write", "Contents", "merging, releasing drafts and pushing"),
    ("pull_requests", "write", "Pull requests", "opening pull requests, labels and comments"),
    ("issues", "write", "Issues", "the queue of issues"),
    ("actions", "write", "Actions", "logs and reruns"),
    ("checks", "read", "Checks", "results"),
    ("statuses", "read", "Commit statuses", "results"),
    ("workflows", "write", "Workflows", "pushing and merging changes to workflows"),
)
_TO_POST_STATUSES = ("statuses", "write", "Commit statuses", "posting the results of run_checks")
_AS_AN_APP = "log the fleet in as a GitHub App, or give it an account of its own (docs/github.md)"
_NEWER_FIELDS = {"blockedBy": "issues' “blocked by”", "allowedMergeMethods": "the merge methods that a ruleset allows"}
Read = tuple[str, Callable[[], object] | None]  # None where the repository has no sample to try it on


class GitHubInspection:
    def __init__(
        self, forge: Forge, client: Client, people: People, actions: Actions, clock: Clock, posts_statuses: bool
    ) -> None:
        needed = {it[0]: it for it in (*PERMISSIONS, *([_TO_POST_STATUSES] if posts_statuses else []))}
        self._permissions = list(needed.values())
        self._forge = forge
        self._client = client
        self._people = people
        self._actions = actions
        self._clock = clock

    def login(self) -> Iterator[Finding]:
        return self._as_an_app() if self._client.address.app else self._with_a_token()

    def _as_an_app(self) -> Iterator[Finding]:
        assert self._client.address.app
        installation = self._client.address.app.installation()
        granted, name = installation["permissions"], f"{installation['app_slug']}[bot]"
        missing = [it for it in self._permissions if granted.get(it[0]) not in (it[1], "write")]
        for _, level, title, purpose in missing:
            fix = "add it in the App's settings, then accept the change on its installation"
            yield Finding("login", "fault", f"{name} lacks the permission “{title}: {level}”, for {purpose}", fix)
        if not missing:
            yield Finding("login", "ok", f"the App {name}, with every permission that it needs")

    def _with_a_token(self) -> Iterator[Finding]:
        me, scopes = self._people.me, self._client.scopes
        if not self._people.may_write:
            yield Finding("login", "fault", f"{me} has no write access", "use the token of someone who has")
        elif scopes is None:
            detail = f"{me}; not confirmed: that the token may write, which GitHub shows only at the first write"
            yield Finding("login", "warning", detail, "compare its permissions with those in docs/github.md")
        elif scopes.isdisjoint({"repo", "public_repo"}):
            yield Finding("login", "fault", f"the token of {me} lacks the scope repo", "add it")
        elif "workflow" not in scopes:
            detail = f"the token of {me} lacks the scope workflow, so no change to a workflow can merge"
            yield Finding("login", "warning", detail, "add it, as with `gh auth refresh --scopes workflow`")
        else:
            yield Finding("login", "ok", f"{me}, with write access and the scopes repo and workflow")

    def reads(self, snapshot: Snapshot, merged: Sequence[PullRequest]) -> Iterator[Finding]:
        prs, worked, untried = [*reversed(snapshot.pull_requests), *merged], [], []
        for name, read in (*self._reads_of_the_repository(snapshot.base), *self._reads_of(prs, snapshot.base)):
            try:
                if read is None or read() is None:
                    untried.append(name)
                else:
                    worked.append(name)
            except SquidError as error:
                problem, _, fix = str(error).rpartition("; ")
                # No fine-grained token may read check runs, and the fleet can do without.
                status: Literal["warning", "fault"] = (
                    "warning" if name == "check runs" and not self._people.is_an_app else "fault"
                )
                yield Finding("reads", status, f"{name}: {problem or fix}", fix if problem else "see docs/github.md")
        yield Finding("reads", "ok", f"confirmed: {', '.join(worked)}")
        if untried:
            detail = f"not confirmed, for want of a sample: {', '.join(untried)}"
            yield Finding("reads", "warning", detail, "run this again once the repository has one")
        if lacking := [words for field, words in _NEWER_FIELDS.items() if field in self._client.lacking]:
            yield Finding(
                "reads", "warning", f"this server does not show {listing(lacking)}", "upgrade it, or do without"
            )

    def _reads_of_the_repository(self, base: Base) -> Iterator[Read]:
        client, now = self._client, self._clock.now()
        yield "issues", lambda: self._forge.issues(["squid:ready"])
        yield "one issue", self._newest_issue
        for name, probe in probes_for(base.name, base.tip).items():
            yield name, partial(client.get, probe.path, **dict(probe.query))
        yield "people's permissions", self._someones_permission
        yield "the list of workflows", self._actions.workflows.switched_off
        yield "workflow files", lambda: self._actions.workflows.on(base.tip) or None
        yield "past runs", lambda: self._actions.workflow_runs(now - HOUR, now)
        yield "commits", lambda: client.get(f"commits/{base.tip}", per_page=1)
        yield "comparisons", lambda: client.get(f"compare/{base.tip}...{segment(base.name)}", per_page=1)

    def _reads_of(self, prs: Sequence[PullRequest], base: Base) -> Iterator[Read]:
        forge, number = self._forge, prs[0].number if prs else 0
        yield "a pull request before its merge", (lambda: forge.snapshot(only=number)) if prs else None
        yield "pull requests by branch", lambda: [forge.find_pull_request(prs[0].branch if prs else base.name)]
        yield "diffs", (lambda: forge.diff(number)) if prs else None
        yield "comments", (lambda: forge.comments(number)) if prs else None
        yield "reviews", (lambda: forge.review_notes(number)) if prs else None
        checks = (check for commit in (*base.commits, *(pr.checks for pr in prs)) for check in commit.checks)
        jobs = [check for check in checks if check.job_id and check.state in ("success", "failure")]
        yield "jobs", (lambda: self._actions.jobs(jobs[0].run_id or 0)) if jobs else None
        yield "steps", (lambda: self._actions.job_details(jobs[0].job_id or 0)) if jobs else None
        yield "logs", lambda: self._a_log(jobs)

    def _newest_issue(self) -> object:
        listed = self._client.get("issues", state="all", per_page=100)
        return next((self._forge.issue(it["number"]) for it in listed if "pull_request" not in it), None)

    def _someones_permission(self) -> object:
        """An App is no collaborator, so it asks about the owner. That an organisation is none is an answer too."""
        login = self._client.address.slug.partition("/")[0] if self._people.is_an_app else self._people.me
        with suppress(NotFound):
            self._client.get(f"collaborators/{segment(login)}/permission")
        return True

    def _a_log(self, jobs: Sequence[Check]) -> object:
        for job in jobs[:3]:
            with suppress(NotFound):  # it has expired
                return list(islice(self._actions.job_log(job.job_id or 0), 1))
        return None

    def set_up(self, base: Base) -> Iterator[Finding]:
        if base.approvals and not self._people.is_an_app:
            me = self._people.me
            detail = (
                f"{base.name} requires approval, and {me} cannot approve the pull requests that the fleet opens as {me}"
            )
            yield Finding("approvals", "warning", detail, f"if {me} is you, {_AS_AN_APP}")
        for name, workflow in self._actions.workflows.on(base.tip).items():
            if workflow.names_draft and workflow.types and not workflow.lists(READY):
                detail = f"{FOLDER}/{name} skips work on drafts, and does not run again when one is released"
                yield Finding("drafts", "fault", detail, f"add {READY} to its pull_request types")
            if workflow.runs_jobs_on_labels:
                detail = (
                    f"any label starts {FOLDER}/{name}, so each approval costs a run, and the bot sets no other label"
                )
                yield Finding("labels", "warning", detail, "give its jobs an `if` on github.event.label.name")

    def as_on_a_pull_request(self, commit: CommitChecks) -> CommitChecks:
        workflows = self._actions.workflows.on(commit.sha)
        by_run = {
            run.id: workflows.get(suite.file, UNREADABLE)
            for run, suite in self._actions.reports(commit.sha).workflow_suites()
        }

        def is_on_every_one(check: Check) -> bool:
            workflow = by_run.get(check.run_id or 0, UNREADABLE)
            for_some_events = tuple(map(stem_of, workflow.jobs_for_some_events))
            return workflow.runs_on_every_head and not check.name.startswith(for_some_events)

        return replace(commit, checks=tuple(filter(is_on_every_one, commit.checks)))
