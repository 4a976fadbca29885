"""Holds a real repository on a Gitea against what the fleet needs of it. Nothing here changes anything."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from msgspec.structs import replace

from squid_bot.clock import MINUTE
from squid_bot.errors import NotFound, Refused, SquidError
from squid_bot.finding import Finding
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.actions import Actions
from squid_bot.forge.gitea.client import Client
from squid_bot.forge.gitea.people import People
from squid_bot.forge.gitea.reader import Reader
from squid_bot.forge.gitea.statuses import is_a_pattern
from squid_bot.forge.model import Base, CommitChecks, PullRequest, Snapshot
from squid_bot.forge.protocol import Denied, Forge
from squid_bot.text import listing


class GiteaInspection:
    def __init__(self, forge: Forge, client: Client, people: People, reader: Reader, actions: Actions) -> None:
        self._forge = forge
        self._client = client
        self._people = people
        self._reader = reader
        self._actions = actions

    def require_access(self) -> None:
        """Raises unless the token could merge here."""
        me, repo = self._people.me, self._client.repo()
        if repo.archived or repo.mirror:
            raise Denied(f"{repo.full_name} is {'archived' if repo.archived else 'a mirror'}; nothing can merge there")
        if not self._people.may_write:
            raise Denied(f"{me} cannot write to {repo.full_name}; use the token of someone with write access")
        self._reader.require_pull_requests()
        # A token cannot ask for its own scopes. But Gitea checks them before it sees that there is no number 0.
        for path in ("pulls/0/update", "issues/0/labels"):
            with suppress(NotFound, Refused):
                self._client.write("POST", path, labels=[])

    def login(self) -> Iterator[Finding]:
        self.require_access()
        detail = (
            f"{self._people.me}, with write access and every scope that it needs, on version {self._client.version()}"
        )
        yield Finding("login", "ok", detail)
        if self._client.address.is_in_the_clear:
            detail = f"{self._client.address.url} is not encrypted, so the token can be read on its way"
            yield Finding("login", "warning", detail, "serve it over https, and correct [repository] url")
        if uncertain := sorted(self._people.roster().uncertain - {self._people.me}):
            detail = f"the labels and comments of {listing(uncertain)} do not count, as they may only be readers"
            fix = "if one is a writer, add the scope read:organization, and this account to their team"
            yield Finding("writers", "warning", detail, fix)

    def reads(self, snapshot: Snapshot, merged: Sequence[PullRequest]) -> Iterator[Finding]:
        forge, worked = self._forge, []
        reads: dict[str, Callable[[], object]] = {
            "issues": lambda: forge.issues(["squid:ready"]),
            "changes": lambda: self._reader.changed_since(self._client.server_time - MINUTE),
            "pull requests by branch": lambda: forge.find_pull_request(snapshot.base.name),
        }
        if samples := [*reversed(snapshot.pull_requests), *merged]:
            reads["comments"] = lambda: forge.comments(samples[0].number)
            reads["reviews"] = lambda: forge.review_notes(samples[0].number)
        for name, read in reads.items():
            try:
                read()
                worked.append(name)
            except SquidError as error:
                problem, _, fix = str(error).rpartition("; ")
                yield Finding("reads", "fault", f"{name}: {problem or fix}", fix if problem else "see docs/gitea.md")
        yield Finding("reads", "ok", f"confirmed: {', '.join(worked)}")

    def set_up(self, base: Base) -> Iterator[Finding]:
        branch, me = self._reader.branch(), self._people.me
        if not branch.user_can_merge:
            yield Finding("merging", "fault", f"{me} may not merge into {base.name}", "add it to the branch's rule")
        if base.approvals:
            detail = f"{base.name} requires approval, and {me} cannot approve what the fleet opens as {me}"
            yield Finding("approvals", "warning", detail, f"if {me} is you, give the fleet an account of its own")
        contexts = branch.status_check_contexts if branch.enable_status_check else None
        if patterns := list(filter(is_a_pattern, contexts or ())):
            detail = f"Gitea alone enforces the pattern {listing(patterns)}, and it takes a skipped check for a success"
            yield Finding("checks", "warning", detail, "name each check that must pass in [shepherd] required_checks")
        if self._client.repo().has_actions:
            yield from self._of_actions(base)

    def as_on_a_pull_request(self, commit: CommitChecks) -> CommitChecks:
        """A status does not name its workflow's file, so jobs count only if every workflow runs on every head."""
        workflows = self._actions.workflows_on(commit.sha).values()
        are_alike = all(it.runs_on_every_head and not it.jobs_for_some_events for it in workflows)
        return replace(commit, checks=tuple(check for check in commit.checks if check.run_id and are_alike))

    def _of_actions(self, base: Base) -> Iterator[Finding]:
        workflows = self._actions.workflows_on(base.tip)
        for path in (path for path, workflow in workflows.items() if workflow.names_draft):
            detail = f"{path} asks whether a pull request is a draft, and Gitea starts no run when one is released"
            yield Finding("drafts", "fault", detail, "run the same jobs on drafts")
        if workflows and not self._can_list_runs():
            detail = f"{self._people.me} may not list runs, so a failed job's digest may have its link and no log"
            yield Finding("logs", "warning", detail, "use an owner's token on Gitea 1.25 or later, or rely on [checks]")

    def _can_list_runs(self) -> bool:
        with suppress(Denied, NotFound):
            self._client.get("actions/runs", replies.Runs, limit=1)
            return True
        return False
