"""Reads the base branch and pull requests. A part that cannot be read is marked so, and spoils nothing else."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Literal

from msgspec.structs import replace

from squid_bot.clock import MINUTE
from squid_bot.config.schema import MergeMethod
from squid_bot.errors import NotFound, UsageError
from squid_bot.forge import labels
from squid_bot.forge.gitea import replies, timelines
from squid_bot.forge.gitea.actions import Actions
from squid_bot.forge.gitea.client import Client, ServerFault
from squid_bot.forge.gitea.landings import Landings
from squid_bot.forge.gitea.people import People
from squid_bot.forge.gitea.statuses import GiteaStatuses, check_name, is_a_pattern, results_of
from squid_bot.forge.gitea.timelines import Timelines
from squid_bot.forge.http import segment, timestamp
from squid_bot.forge.lookups import about
from squid_bot.forge.model import (
    BASE_HISTORY,
    Base,
    BranchCommit,
    CommitChecks,
    Conversion,
    Label,
    PullRequest,
    Snapshot,
)
from squid_bot.git.clone import Clone
from squid_bot.git.command import GitError
from squid_bot.lazy import cached_property
from squid_bot.text import listing

OTHERS_SECONDS = 5 * MINUTE  # how long the results of a pull request that is none of ours are taken as known
PROMPT_SECONDS = 30  # between two promptings of one pull request's check for conflicts
Seen = dict[str, tuple[replies.Status, ...]]  # by commit


class Reader:
    def __init__(
        self,
        client: Client,
        people: People,
        events: Timelines,
        actions: Actions,
        landings: Landings,
        clone: Clone,
        base: str | None,
    ) -> None:
        self.wants_branches_up_to_date = False  # only administrators can read that rule, so a refusal teaches it
        self._client = client
        self._people = people
        self._timelines = events
        self._actions = actions
        self._landings = landings
        self._clone = clone
        self._chosen_base = base
        self._statuses = GiteaStatuses(client)
        self._others_statuses = lru_cache(maxsize=1024)(lambda commit, _period: self._statuses.on(commit))
        self._prompt_check = lru_cache(maxsize=1024)(self._look_at)
        self._conflict = lru_cache(maxsize=1024)(self._find_conflict)
        self._fork_point = lru_cache(maxsize=1024)(self._find_fork_point)
        # As of the last whole reading:
        self._tip = ""
        self._watched: Seen = {}

    @cached_property
    def base_branch(self) -> str:
        return self._chosen_base or self._client.repo().default_branch

    def branch(self) -> replies.Branch:
        try:
            return self._client.get(f"branches/{segment(self.base_branch)}", replies.Branch)
        except NotFound:
            self._client.repo.forget()
            self.require_pull_requests()
            slug = self._client.address.slug
            raise UsageError(f"{slug} has no branch {self.base_branch!r}; correct [repository] base") from None

    def pull(self, number: int) -> replies.Pull:
        with self._unless_switched_off(), about(f"pull request #{number}"):
            return self._client.get(f"pulls/{number}", replies.Pull)

    def require_pull_requests(self) -> None:
        repo = self._client.repo()
        if repo.has_pull_requests and not repo.empty:
            return
        self._client.repo.forget()
        if repo.empty:
            raise UsageError(f"{repo.full_name} has no commits yet; push the first, then try again")
        raise UsageError(f"the pull requests of {repo.full_name} are switched off; enable them in its settings")

    def changed_since(self, time: float) -> list[replies.Item]:
        """Issues and pull requests. A status, or an edit to a comment, does not count as a change."""
        return list(self._client.get_all("issues", replies.Item, state="all", since=timestamp(time)))

    def has_new_results(self) -> bool:
        """Whether the base has moved, or a status has changed. Neither touches any issue."""
        if self.branch().commit.id != self._tip:
            return True
        return any(self._statuses.on(commit) != seen for commit, seen in self._watched.items())

    def snapshot(self, only: int | None) -> Snapshot:
        """The base is read last, so that it holds the merge of whatever is no longer open."""
        self.require_pull_requests()
        pulls = self._open_pulls(only)
        branch, seen = self.branch(), Seen()
        base = self._base(branch, seen)
        prs = [self._view(pull, branch, only is not None, seen) for pull in pulls]
        if only is None:
            at_rest = {commit.sha for commit in base.commits[1:] if not commit.running}
            self._tip, self._watched = base.tip, {sha: its for sha, its in seen.items() if sha not in at_rest}
        return Snapshot(base, tuple(pr for pr in prs if pr.state == "open"))

    def pull_request(self, pull: replies.Pull) -> PullRequest:
        return self._view(pull, self.branch(), True, Seen())

    def standing_reviews(self, reviews: Sequence[replies.Review]) -> list[replies.Review]:
        """Each reviewer's last verdict, unless it was dismissed."""
        verdicts = (it for it in sorted(reviews, key=lambda it: it.id) if it.state in ("APPROVED", "REQUEST_CHANGES"))
        return [review for review in {it.author: it for it in verdicts}.values() if not review.dismissed]

    def reviews(self, number: int) -> list[replies.Review]:
        with about(f"pull request #{number}"):
            return list(self._client.get_sifted(f"pulls/{number}/reviews", replies.Review))

    @contextmanager
    def _unless_switched_off(self) -> Iterator[None]:
        """Switching pull requests off hides them all, which must not pass for their deletion."""
        try:
            yield
        except NotFound:
            self._client.repo.forget()
            self.require_pull_requests()
            raise

    def _open_pulls(self, only: int | None) -> list[replies.Pull]:
        if only is not None:
            with suppress(NotFound):
                return [pull for pull in [self.pull(only)] if pull.state == "open"]
            return []
        with self._unless_switched_off():
            listed = list(self._client.get_all("pulls", replies.Pull, state="open", sort="oldest"))
        return [pull for _, pull in sorted({pull.number: pull for pull in listed}.items())]

    def _base(self, branch: replies.Branch, seen: Seen) -> Base:
        self._clone.bring(branch.commit.id)
        commits = [self._results(sha, seen) for sha in self._clone.history(branch.commit.id, BASE_HISTORY)]
        contexts = branch.status_check_contexts if branch.enable_status_check else None
        repo = self._client.repo()
        switches: dict[MergeMethod, bool] = {
            "squash": repo.allow_squash_merge,
            "merge": repo.allow_merge_commits,
            "rebase": repo.allow_rebase,
        }
        return Base(
            name=self.base_branch,
            commits=tuple(_with_runs(commit, branch=self.base_branch) for commit in commits),
            required=frozenset(check_name(context) for context in contexts or () if not is_a_pattern(context)),
            approvals=branch.required_approvals,
            merge_methods=tuple(method for method, is_on in switches.items() if is_on),
        )

    def _results(self, commit: str, seen: Seen, of_a_fork: bool = False) -> CommitChecks:
        try:
            seen[commit] = statuses = self._statuses.on(commit)
            return self._actions.with_logs(results_of(commit, statuses, self._client.address.url, of_a_fork))
        except (ServerFault, NotFound) as error:
            return CommitChecks(commit, unreadable=str(error))

    def _view(self, pull: replies.Pull, branch: replies.Branch, asked_for: bool, seen: Seen) -> PullRequest:
        pr = _outline(pull)
        has_our_label = any(name.startswith(labels.PREFIX) for name in pr.labels)
        is_ours = has_our_label or (pr.branch.startswith(labels.FLEET_BRANCH_PREFIX) and not pr.fork)
        try:
            if not pr.head:
                return replace(pr, checks=CommitChecks("", unreadable="Gitea does not show its head"))
            if landing := self._landings.unrecorded(pull, branch.commit.id):
                pr = replace(pr, state="merged", merged_at=landing.asked_at, merge_commit=landing.commit)
                pr = replace(pr, head=landing.head, merged_onto=landing.onto)
            if not (is_ours or asked_for):
                return self._at_a_glance(pr, branch.commit.id)
            if pr.state != "open" and landing is None:
                pr = replace(pr, head=self._last_head(pull))
            events = self._timelines.fresh(pull) if asked_for else self._timelines.recent(pull)
            pr = self._with_events(replace(pr, checks=self._results(pr.head, seen, pr.fork)), pull, events)
            if asked_for or branch.required_approvals or any(event.type == "review" for event in events):
                pr = replace(pr, review=self._review(pr.number, branch.required_approvals))
            if pr.state != "open" or pr.base != self.base_branch:
                return pr
            pr = replace(pr, obstacle=self._obstacle(pull, branch, events))
            return self._as_git_sees_it(pr, pull, branch.commit.id, asked_for)
        except (ServerFault, NotFound, GitError) as error:
            return replace(pr, checks=CommitChecks(pr.head, unreadable=str(error)))

    def _at_a_glance(self, pr: PullRequest, tip: str) -> PullRequest:
        """One that nobody has handed to the fleet. A fork's commits, which may be of any size, are not even fetched."""
        statuses = self._others_statuses(pr.head, self._client.server_time // OTHERS_SECONDS)
        has_conflicts = not pr.fork and pr.base == self.base_branch and self._conflict(tip, pr.head)
        checks = results_of(pr.head, statuses, self._client.address.url)
        return replace(pr, checks=checks, mergeable=False if has_conflicts else None)

    def _last_head(self, pull: replies.Pull) -> str:
        """Gitea shows the branch's tip as the head even of a closed pull request, though it may have moved on since."""
        name = f"refs/pull/{pull.number}/head"
        with suppress(NotFound):
            found = self._client.get(f"git/{name}", list[replies.Ref] | replies.Ref)  # type: ignore[arg-type]
            refs = found if isinstance(found, list) else [found]
            return next((str(ref.object.sha) for ref in refs if ref.ref == name), pull.head.sha)
        return pull.head.sha

    def _with_events(self, pr: PullRequest, pull: replies.Pull, events: Sequence[replies.Event]) -> PullRequest:
        released, drafted = timelines.last_turned(events, False), timelines.last_turned(events, True)
        converted = None
        if drafted and pr.draft:
            ours = drafted.author == self._people.me
            converted = Conversion(drafted.author or "someone", drafted.created_at.timestamp(), ours)
        pushed_at = timelines.pushed_at(events, pr.head)
        return replace(
            pr,
            checks=replace(pr.checks, first_seen_at=pushed_at),
            forced_at=pushed_at or self._client.server_time,  # a push that has no event yet may have been
            labels=self._people.labels_of(pull, events),
            ready_at=released.created_at.timestamp() if released else None,
            converted=converted,
            comments=None if pull.comments else (),
        )

    def _review(self, number: int, approvals_needed: int) -> Literal["changes_requested", "required", "satisfied"]:
        """Anyone can review. An official review is one that the branch's protection counts."""
        standing = self.standing_reviews(self.reviews(number))
        objections = (it for it in standing if it.state == "REQUEST_CHANGES")
        if any(it.official or self._people.is_writer(it.author) is not False for it in objections):
            return "changes_requested"
        approvals = sum(it.official and it.state == "APPROVED" for it in standing)
        return "required" if approvals < approvals_needed else "satisfied"

    def _obstacle(self, pull: replies.Pull, branch: replies.Branch, events: Sequence[replies.Event]) -> str | None:
        if blockers := [it.html_url for it in self._timelines.blockers(pull, events) if it.state == "open"]:
            return f"on Gitea it depends on {listing(blockers)}; close that, or remove the dependency"
        if not branch.user_can_merge:
            return f"{self._people.me} may not merge into {self.base_branch}; add that account to the branch's rule"
        return None

    def _as_git_sees_it(self, pr: PullRequest, pull: replies.Pull, tip: str, with_commits: bool) -> PullRequest:
        """Gitea's `mergeable` lags, and is false for a conflict, a draft and "still checking" alike."""
        self._clone.bring(tip)
        self._clone.bring(pr.head)
        has_conflicts = self._conflict(tip, pr.head)
        if not (has_conflicts or pr.draft or pull.mergeable):
            self._prompt_check(pr.number, self._client.server_time // PROMPT_SECONDS)
        held_base = self._fork_point(tip, pr.head)  # what runs for a pull request tests its head, and not a merge
        return replace(
            pr,
            checks=replace(_with_runs(pr.checks, tested_base=held_base), tested_base=held_base),
            mergeable=False if has_conflicts else (pr.draft or pull.mergeable or None),
            must_update=self.wants_branches_up_to_date and held_base != tip,
            commits=tuple(self._commits(pull, tip)) if with_commits else (),
        )

    def _look_at(self, number: int, _period: float) -> None:
        """After a restart, or a quiet week, Gitea checks a pull request only once it is read by itself."""
        self.pull(number)

    def _find_conflict(self, tip: str, head: str) -> bool:
        self._clone.bring(head)
        return bool(self._clone.merge(tip, head).conflicts)

    def _find_fork_point(self, tip: str, head: str) -> str:
        return tip if self._clone.is_ancestor(tip, head) else self._clone.git.maybe("merge-base", tip, head) or head

    def _commits(self, pull: replies.Pull, tip: str) -> Iterator[BranchCommit]:
        """A squash is credited to whoever opened the pull request."""
        credited = (f"<{self._clone.identity.email}>", f"<{pull.user.email if pull.user else ''}>")
        for commit in self._clone.commits_beyond(tip, pull.head.sha):
            yield BranchCommit(commit.message, None if commit.author.endswith(credited) else commit.author)


def _with_runs(results: CommitChecks, **changes: str) -> CommitChecks:
    return replace(results, runs=tuple(replace(run, **changes) for run in results.runs))


def _outline(pull: replies.Pull) -> PullRequest:
    return PullRequest(
        number=pull.number,
        title=timelines.plain_title(pull.title),
        base=pull.base.label,
        branch=pull.head.label or f"refs/pull/{pull.number}/head",
        head=pull.head.sha,
        checks=CommitChecks(pull.head.sha),
        body=pull.body,
        author=pull.author,
        url=pull.html_url,
        state="merged" if pull.merged else "open" if pull.state == "open" else "closed",
        draft=timelines.is_draft(pull),
        fork=pull.is_a_forks,
        labels={labels.canonical(label.name): Label() for label in pull.labels or ()},
        mergeable=None,
        created_at=pull.created_at.timestamp(),
        updated_at=pull.updated_at.timestamp(),
        merged_at=replies.seconds(pull.merged_at),
        merge_commit=pull.merge_commit_sha if pull.merged else None,
    )
