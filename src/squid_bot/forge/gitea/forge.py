"""Gitea behind the protocol of all forges."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import quote

from msgspec.structs import replace

from squid_bot.clock import HOUR, MINUTE, Clock
from squid_bot.config.schema import MergeMethod
from squid_bot.errors import NotFound, Refused
from squid_bot.forge import labels
from squid_bot.forge.gitea import replies, timelines
from squid_bot.forge.gitea.actions import Actions
from squid_bot.forge.gitea.address import Address
from squid_bot.forge.gitea.client import Client
from squid_bot.forge.gitea.edits import Edits
from squid_bot.forge.gitea.inspection import GiteaInspection
from squid_bot.forge.gitea.landings import Landing, Landings
from squid_bot.forge.gitea.merging import Merger
from squid_bot.forge.gitea.people import People
from squid_bot.forge.gitea.reader import Reader
from squid_bot.forge.gitea.statuses import GiteaStatuses
from squid_bot.forge.gitea.tracker import GiteaTracker
from squid_bot.forge.http import Unavailable, segment
from squid_bot.forge.model import ItemState, PullRequest, ReviewNote, Snapshot
from squid_bot.forge.protocol import Stale
from squid_bot.forge.references import closed_by
from squid_bot.forge.remarks import MARKER
from squid_bot.git.clone import Clone
from squid_bot.store.database import Database

SETTLING_SECONDS = MINUTE  # after which a merge that Gitea has not recorded never will be


class GiteaForge(GiteaTracker):
    name = "Gitea"
    runs_checks_here = False
    poll_seconds = 5.0

    def __init__(
        self,
        address: Address,
        clone: Clone,
        database: Database,
        clock: Clock,
        base: str | None = None,
        tiers: Sequence[str] = (),
        trusted_bots: Iterable[str] = (),
    ) -> None:
        """Sends nothing yet."""
        client = Client(address, clock)
        super().__init__(client, People(client, clock, trusted_bots), Edits(database), tiers)
        self.home = address.home
        self.ci = Actions(client, clone, clock)
        self.statuses = GiteaStatuses(client)
        self._clone = clone
        self._clock = clock
        self._landings = Landings(database, clone)
        self._reader = Reader(client, self._people, self._timelines, self.ci, self._landings, clone, base)
        self._merger = Merger(client, self._reader, self._landings, clone, clock)
        self.inspection = GiteaInspection(self, client, self._people, self._reader, self.ci)
        self._polled_at = 0.0  # by the server's clock

    @property
    def base_branch(self) -> str:
        return self._reader.base_branch

    def prepare(self, tiers: Sequence[str] = ()) -> None:
        self.inspection.require_access()
        with suppress(Unavailable):  # no reason not to start: each is made when it is first used
            self._made_labels(dict.fromkeys(tiers, labels.TIER_APPEARANCE) | labels.APPEARANCE)
            self._tidy_landings()

    def poll(self) -> bool:
        """Times are whole seconds, so what changed in the second before a poll is news to the next one too."""
        self._tidy_landings()
        has_new_results = self._reader.has_new_results()
        last, now = self._polled_at, self._client.server_time
        changed = self._reader.changed_since(last - 1) if last else []
        self._note_texts(changed)
        self._polled_at = now
        return not last or has_new_results or bool(changed)

    def snapshot(self, only: int | None = None, with_comments: bool = False) -> Snapshot:
        return self._reader.snapshot(only)

    def state_of(self, number: int) -> ItemState:
        state = super().state_of(number)
        is_in_doubt = state != "merged" and self._landings.records.get(number)
        return self.pull_request(number).state if is_in_doubt else state

    def pull_request(self, number: int) -> PullRequest:
        return self._reader.pull_request(self._reader.pull(number))

    def find_pull_request(self, branch: str) -> PullRequest | None:
        """Gitea's own look-up gives any one of a branch's. If it gives none there is none, which spares the search."""
        self._reader.require_pull_requests()
        found = self._first_from(branch, "open")
        if found is None and self._has_had_one(branch):
            found = self._first_from(branch, "closed")
        return self._reader.pull_request(found) if found else None

    def open_draft(self, branch: str, title: str, body: str) -> int:
        proposal = {"head": branch, "base": self.base_branch, "title": timelines.DRAFT_PREFIX + title, "body": body}
        try:
            return self._client.write_for(replies.Pull, "POST", "pulls", **proposal).number
        except NotFound:
            self._reader.require_pull_requests()
            raise Refused(f"there is no branch {branch!r} to open a pull request from") from None

    def close_pull_request(self, number: int) -> None:
        self._open_pull(number)
        self._client.write("PATCH", f"pulls/{number}", state="closed")

    def diff(self, number: int) -> str:
        """From git, since Gitea's own lags behind a push."""
        pr = self.pull_request(number)
        self._clone.bring(pr.head)
        if pr.merge_commit:
            self._clone.bring(pr.merge_commit)
            return self._clone.diff(f"{pr.merge_commit}^", pr.head)
        return self._clone.diff(self._clone.fetch(pr.base), pr.head)

    def review_notes(self, number: int) -> list[ReviewNote]:
        reviews = self._reader.reviews(number)
        objections = [it for it in self._reader.standing_reviews(reviews) if it.state == "REQUEST_CHANGES"]
        return [*map(self._objection, objections), *self._open_threads(number, reviews)]

    def set_draft(self, number: int, draft: bool) -> bool:
        """A draft is a title that begins with `WIP:`."""
        pull = self._open_pull(number)
        if timelines.is_draft(pull) == draft:
            return False
        title = timelines.DRAFT_PREFIX + pull.title if draft else timelines.plain_title(pull.title)
        if title in ("", pull.title):
            raise Refused(f"the title of #{number} marks it as a draft in a way that is unknown here; retitle it")
        self._client.write("PATCH", f"pulls/{number}", title=title)
        return True

    def release_draft(self, pr: PullRequest) -> None:
        self.set_draft(pr.number, False)  # which looks again, or a new title would be overwritten

    def merge(self, number: int, head: str, base_tip: str, method: MergeMethod, title: str, message: str) -> None:
        self._merger.merge(number, head, base_tip, method, title, message)

    def dequeue(self, number: int) -> None:
        raise Refused("Gitea has no merge queue")

    def update_branch(self, number: int, head: str) -> None:
        """Gitea cannot pin this. If a push slips in, `is_branch_update` says no, so no approval is carried over."""
        if self._open_pull(number).head.sha != head:
            raise Stale(f"the head of #{number} moved")
        tip = self._clone.fetch(self.base_branch)
        self._clone.bring(head)
        if self._clone.is_ancestor(tip, head):  # which Gitea would answer with a server error
            raise Refused(f"#{number} already holds all of {self.base_branch}")
        self._client.write("POST", f"pulls/{number}/update?style=merge")

    def is_branch_update(self, old_head: str, new_head: str) -> bool:
        self._clone.bring(new_head)
        return self._clone.only_takes_in(self._clone.fetch(self.base_branch), old_head, new_head)

    def _open_pull(self, number: int) -> replies.Pull:
        pull = self._reader.pull(number)
        if pull.state != "open":
            raise Refused(f"#{number} is already {'merged' if pull.merged else 'closed'}")
        return pull

    def _first_from(self, branch: str, state: str) -> replies.Pull | None:
        listed = self._client.get_all("pulls", replies.Pull, state=state)  # the newest first
        return next((pull for pull in listed if pull.head.label == branch and not pull.is_a_forks), None)

    def _has_had_one(self, branch: str) -> bool:
        if "/" in self.base_branch:  # the look-up cannot name such a base
            return True
        with suppress(NotFound):
            self._client.get(f"pulls/{segment(self.base_branch)}/{quote(branch)}", replies.Pull)
            return True
        return False

    def _objection(self, review: replies.Review) -> ReviewNote:
        by_writer, at = self._people.is_writer(review.author), review.submitted_at.timestamp()
        return ReviewNote(review.id, review.body, review.author, by_writer, requests_changes=True, created_at=at)

    def _open_threads(self, number: int, reviews: Sequence[replies.Review]) -> Iterator[ReviewNote]:
        """A thread is the comments on one line, in whichever reviews. Only its first is marked as resolved."""
        threads = defaultdict(list)
        for review in (it for it in reviews if it.comments_count and it.state != "PENDING"):
            for it in self._client.get_list(f"pulls/{number}/reviews/{review.id}/comments", replies.ReviewComment):
                threads[it.path, it.position, it.original_position].append(it)
        for (path, line, _), comments in threads.items():
            for it in () if any(it.resolver for it in comments) else comments:
                by_writer, at = self._people.vouches_for(it), it.created_at.timestamp()
                yield ReviewNote(it.id, it.body, it.author, by_writer, False, path, line or None, at)

    def _tidy_landings(self) -> None:
        for landing in self._landings.untidy():
            if self._clock.now() > landing.asked_at + SETTLING_SECONDS:
                try:
                    self._tidy(landing)
                except NotFound:  # it has been deleted
                    self._landings.records.delete(landing.number)

    def _tidy(self, landing: Landing) -> None:
        """Does what Gitea left undone of a merge that reached the base."""
        pull = self._reader.pull(landing.number)
        landed = None if pull.merged else self._landings.unrecorded(pull, self._reader.branch().commit.id)
        if landed is None:
            if pull.merged or self._clock.now() > landing.asked_at + HOUR:
                self._landings.records.delete(landing.number)
            return
        self._landings.records.put(landed)
        with suppress(Refused):  # then people will see it open, and the fleet knows better
            if pull.state == "open":
                self._client.write("PATCH", f"pulls/{pull.number}", state="closed")
            for issue in (it for it in closed_by(pull.body, self.home) if isinstance(it, int)):
                with suppress(NotFound):
                    self.close_issue(issue)
        self._landings.records.put(replace(landed, is_tidied=True))
        with suppress(Refused):
            words = f"This was merged as {landed.commit}. Gitea was interrupted before it could record that."
            self.add_comment(pull.number, f"{MARKER}:landed -->\n{words}")
