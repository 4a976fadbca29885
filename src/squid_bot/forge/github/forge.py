"""GitHub's pull requests and merges."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from urllib.parse import quote, urlsplit

from squid_bot.clock import MINUTE, Clock
from squid_bot.config.schema import MergeMethod
from squid_bot.errors import Refused
from squid_bot.forge import labels
from squid_bot.forge.github import queries
from squid_bot.forge.github.actions import Actions
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.client import Account, Client
from squid_bot.forge.github.inspection import GitHubInspection
from squid_bot.forge.github.reader import Reader
from squid_bot.forge.github.replies import Json, instant
from squid_bot.forge.github.statuses import GitHubStatuses
from squid_bot.forge.github.tracker import GitHubTracker, People, login_of
from squid_bot.forge.github.watch import Watch
from squid_bot.forge.http import Unavailable
from squid_bot.forge.lookups import about
from squid_bot.forge.model import PullRequest, ReviewNote, Snapshot
from squid_bot.forge.protocol import Denied, NotYet, Stale

POLL_SECONDS = 10
GITHUBS_OWN_COMMITTER = "web-flow"
_PASSING_REFUSAL = re.compile(r"branch was modified|already in progress|expected head|is not mergeable", re.IGNORECASE)
_CHECK_UNFINISHED = re.compile(r"required status checks? .*(in progress|expected|pending|queued)", re.IGNORECASE)


class GitHubForge(GitHubTracker):
    name = "GitHub"
    runs_checks_here = False

    def __init__(
        self,
        address: Address,
        clock: Clock,
        base: str | None = None,
        required: Iterable[str] = (),
        trusted_bots: Iterable[str] = (),
        account: Account | None = None,
        posts_statuses: bool = False,
    ) -> None:
        """Sends nothing yet. `required` names the checks to look out for, besides those that GitHub requires."""
        client = Client(address, clock, account)
        super().__init__(client, People(client, clock, trusted_bots), clock)
        self.home = f"{urlsplit(address.web).netloc}/{address.slug}"
        self.ci = Actions(client)
        self.inspection = GitHubInspection(self, client, self._people, self.ci, clock, posts_statuses)
        self.statuses = GitHubStatuses(client)
        self._watch = Watch(client)
        self._reader = Reader(client, self._people, self._watch, self.ci, self._issue, base, required)

    @property
    def base_branch(self) -> str:
        return self._reader.base_branch

    @property
    def poll_seconds(self) -> float:
        return 2 * MINUTE if self._client.quota.low else POLL_SECONDS

    def prepare(self, tiers: Sequence[str] = ()) -> None:
        if not self._people.may_write:
            slug = self._client.address.slug
            raise Denied(f"{self._people.me} cannot write to {slug}; use the token of someone with write access")
        for label, appearance in (dict.fromkeys(tiers, labels.TIER_APPEARANCE) | labels.APPEARANCE).items():
            with suppress(Unavailable):  # no reason not to start: it is made when it is first used
                self._create_label(label, *appearance)

    def poll(self) -> bool:
        with self._client.for_merging():
            return self._watch.changed()

    def snapshot(self, only: int | None = None, with_comments: bool = False) -> Snapshot:
        with self._client.for_merging():
            return self._reader.snapshot(only, with_comments)

    def pull_request(self, number: int) -> PullRequest:
        with self._client.for_merging():
            return self._reader.pull_request(number)

    def find_pull_request(self, branch: str) -> PullRequest | None:
        owner = self._client.address.slug.partition("/")[0]
        found = self._client.get_all("pulls", head=f"{owner}:{branch}", state="all")
        # GitHub ignores a filter that it cannot parse, and an owner can hold a fork of its own repository.
        ours = [
            pr["number"]
            for pr in found
            if pr["head"]["ref"] == branch and (pr["head"]["repo"] or {}).get("id") == pr["base"]["repo"]["id"]
        ]
        return self.pull_request(max(ours)) if ours else None

    def open_draft(self, branch: str, title: str, body: str) -> int:
        proposal = {"head": branch, "base": self.base_branch, "title": title, "body": body}
        try:
            return int(self._client.write("POST", "pulls", **proposal, draft=True)["number"])
        except Refused as refusal:
            if "Draft pull requests are not supported" not in str(refusal):  # on some plans
                raise
        return int(self._client.write("POST", "pulls", **proposal)["number"])

    def close_pull_request(self, number: int) -> None:
        if (state := self.state_of(number)) != "open":
            raise Refused(f"#{number} is already {state}")
        with about(f"pull request #{number}"):
            self._client.write("PATCH", f"pulls/{number}", state="closed")

    def diff(self, number: int) -> str:
        with about(f"pull request #{number}"):
            patch = b"".join(self._client.download(f"pulls/{number}", "application/vnd.github.diff"))
        return os.fsdecode(patch).removesuffix("\n")

    def review_notes(self, number: int) -> list[ReviewNote]:
        notes: list[ReviewNote] = []
        position = {"hasNextPage": True, "endCursor": None}
        while position["hasNextPage"]:
            pr = self._query_pull(queries.REVIEWS, number, after=position["endCursor"])
            for thread in pr["reviewThreads"]["nodes"]:
                comments = () if thread["isResolved"] else thread["comments"]["nodes"]
                notes += [self._note(comment, thread["path"], thread["line"]) for comment in comments]
            position = pr["reviewThreads"]["pageInfo"]
        reviews = pr["latestOpinionatedReviews"]["nodes"]
        return [self._note(review) for review in reviews if review["state"] == "CHANGES_REQUESTED"] + notes

    def set_draft(self, number: int, draft: bool) -> bool:
        pr = self._query_pull(queries.PULL_HANDLE, number)
        if pr["isDraft"] == draft:
            return False
        self._client.mutate(queries.MARK_DRAFT if draft else queries.MARK_READY, id=pr["id"])
        return True

    def release_draft(self, pr: PullRequest) -> None:
        try:
            self._client.mutate(queries.MARK_READY, id=pr.handle)
        except Refused:
            if self._query_pull(queries.PULL_HANDLE, pr.number)["isDraft"]:
                raise

    def merge(self, number: int, head: str, base_tip: str, method: MergeMethod, title: str, message: str) -> None:
        if pause := self._client.quota.seconds_until_a_merge:  # which must not come between the reading and the merge
            self._clock.sleep(pause)
            raise Stale(f"#{number} had to wait for GitHub's limit on writes")
        with self._client.for_merging(), _stale_if_passing():
            with about(f"pull request #{number}"):
                ref = f"refs/heads/{self.base_branch}"
                repository = self._client.query(queries.BEFORE_MERGING, number=number, base=ref).whole()["repository"]
            pr, base = repository["pullRequest"], repository["ref"]
            if pr["baseRefName"] != self.base_branch:  # only the head can be pinned
                raise Stale(f"#{number} is now aimed at {pr['baseRefName']}")
            if pr["isMergeQueueEnabled"]:
                self._client.mutate(queries.ENQUEUE, id=pr["id"], head=head)
            elif base["target"]["oid"] != base_tip:  # GitHub cannot pin it, so it is read last of all
                raise Stale(f"{self.base_branch} moved")
            else:
                text = {"commit_title": title, "commit_message": message}
                self._client.write("PUT", f"pulls/{number}/merge", sha=head, merge_method=method, **text)

    def dequeue(self, number: int) -> None:
        with self._client.for_merging():
            self._client.mutate(queries.DEQUEUE, id=self._query_pull(queries.PULL_HANDLE, number)["id"])

    def update_branch(self, number: int, head: str) -> None:
        with self._client.for_merging(), _stale_if_passing():
            self._client.write("PUT", f"pulls/{number}/update-branch", expected_head_sha=head)

    def is_branch_update(self, old_head: str, new_head: str) -> bool:
        """GitHub signs what it commits. Its conflict editor does too, so the author must be us."""
        commit = self._client.get(f"commits/{new_head}", per_page=1)
        parents = [parent["sha"] for parent in commit["parents"]]
        makers = [(commit[role] or {}).get("login") for role in ("author", "committer")]
        signed = commit["commit"].get("verification", {}).get("verified")
        made_for_us = signed and makers == [self._people.me, GITHUBS_OWN_COMMITTER]
        if not made_for_us or len(parents) != 2 or parents[0] != old_head:
            return False
        comparison = self._client.get(f"compare/{parents[1]}...{quote(self.base_branch)}", per_page=1)
        return comparison["status"] in ("ahead", "identical")

    def _query_pull(self, document: str, number: int, **variables: object) -> Json:
        with about(f"pull request #{number}"):
            return dict(self._client.query(document, number=number, **variables).whole()["repository"]["pullRequest"])

    def _note(self, node: Json, path: str | None = None, line: int | None = None) -> ReviewNote:
        author, at = login_of(node["author"]), instant(node["createdAt"])
        by_writer = self._people.is_writer(author)
        return ReviewNote(int(node["fullDatabaseId"]), node["body"], author, by_writer, "state" in node, path, line, at)


@contextmanager
def _stale_if_passing() -> Iterator[None]:
    """Tells a refusal that a fresh reading resolves from one that lasts."""
    try:
        yield
    except Refused as refusal:
        if _PASSING_REFUSAL.search(str(refusal)):
            raise Stale(str(refusal)) from None
        if _CHECK_UNFINISHED.search(str(refusal)):
            raise NotYet(str(refusal)) from None
        raise
