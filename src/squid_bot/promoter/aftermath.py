"""Watches over what has merged: a revert that was made by hand, and a request that comes too late."""

from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import DAY, MINUTE, Clock
from squid_bot.config.schema import PromoterSettings
from squid_bot.forge.lookups import is_queued
from squid_bot.forge.model import Comment, Reading
from squid_bot.forge.protocol import Forge
from squid_bot.forge.remarks import MARKER, command_in, id_of
from squid_bot.git.clone import Clone
from squid_bot.outlook import Outlook
from squid_bot.promoter.history import EditHistory
from squid_bot.promoter.own_issues import OwnIssues
from squid_bot.promoter.undoing import note_as_undone
from squid_bot.store.merges import Merge
from squid_bot.store.states import IssueState
from squid_bot.store.store import LIVE, Store
from squid_bot.store.table import Cell
from squid_bot.text import one_line

WATCHED_SECONDS = 90 * DAY  # after a merge
MOST_NEW_COMMITS = 200
LISTEN_SECONDS = MINUTE  # between looks at a forge's comments, where each is a request
_NOT_IN_HAND = "The fleet is not working on this, so no agent has read that. Queue an issue for it."


class Watched(Struct, frozen=True):
    tip: str = ""
    comments_since: float | None = None  # by the forge's clock


@dataclass
class Aftermath:
    settings: PromoterSettings
    forge: Forge
    store: Store
    clone: Clone
    history: EditHistory
    own_issues: OwnIssues
    clock: Clock

    def __post_init__(self) -> None:
        self._watched = Cell(self.store.database, "watched", Watched)
        self._listen_at = 0.0
        self._heard = 0  # the reading after which it last listened

    def take_turn(self, reading: Reading) -> Outlook:
        self._notice_reverts(reading.snapshot.base.tip)
        self._follow_up_late_notes()
        if self.clock.now() < self._listen_at:
            return Outlook(wake_at=self._listen_at)
        if reading.serial != self._heard and not reading.issues_fault:
            self._listen_at = self.clock.now() + LISTEN_SECONDS * (self.forge.home is not None)
            self._answer_late_commands(reading)
            self._heard = reading.serial
        return Outlook()

    def _notice_reverts(self, tip: str) -> None:
        watched, now = self._watched.get(), self.clock.now()
        if tip == watched.tip:
            return
        for merge in self._suspects(watched.tip, tip):
            if self.history.is_undone(merge, tip):
                with self.store.transaction():
                    note_as_undone(self.store, self.store.merges.get(merge.pr) or merge, "by hand", "", now)
        self._watched.put(replace(watched, tip=tip))

    def _suspects(self, seen: str, tip: str) -> list[Merge]:
        """Those whose files someone else's commit has touched since the last look."""
        undos = (self.store.undos.get(item.issue) for item in self.store.items.on(LIVE) if item.role == "undo")
        in_hand = {number for undo in undos if undo for number in undo.prs}
        recent = [it for it in self.store.merges.all() if it.at > self.clock.now() - WATCHED_SECONDS]
        standing = [merge for merge in recent if not merge.undone_at and merge.pr not in in_hand]
        if not standing:
            return []
        self.clone.bring(tip)
        commits = self.clone.history(tip, MOST_NEW_COMMITS)
        if seen not in commits:  # the first look, a long absence, or a history that was rewritten
            return standing
        new = commits[: commits.index(seen)]
        theirs = [commit for commit in new if "\nSquid-Issue: #" not in self.clone.commit_at(commit).message]
        touched = {path for commit in theirs for path in self.clone.changed_paths(f"{commit}^", commit)}
        return [merge for merge in standing if touched and touched.intersection(self.history.files_of(merge))]

    def _follow_up_late_notes(self) -> None:
        """A note that was accepted just before the merge."""
        for request in self.store.requests.all():
            item = self.store.items.get(request.issue)
            is_late = item and not item.live and (request.kind != "steer" or item.state == IssueState.MERGED)
            if is_late and not is_queued(self.forge, request.issue, self.settings.tiers):  # or its next turn hears it
                if request.kind == "steer":
                    self._follow_up(f"request {request.id}", request.issue, request.text)
                self.store.requests.settle(request)

    def _answer_late_commands(self, reading: Reading) -> None:
        """What is in hand hears its own comments, and the look begins there until it has."""
        since = self._watched.get().comments_since
        if since is None:
            self._watched.put(replace(self._watched.get(), comments_since=self.clock.now() - 1))
            return
        unheard, newest = [], since
        for number, comment in self.forge.recent_comments(since):
            newest = max(newest, comment.created_at)
            command = command_in(comment) if comment.created_at >= since else None
            if command and not self._was_heard(number, comment):
                item = self.store.item_for(number)
                if number in reading.issues or (item and item.live and number in (item.issue, item.pr)):
                    unheard.append(comment.created_at)
                else:
                    self._answer(number, comment, command)
        self._watched.put(replace(self._watched.get(), comments_since=min(unheard, default=newest)))

    def _was_heard(self, number: int, comment: Comment) -> bool:
        item = self.store.item_for(number)
        if item is None:
            return False
        return (
            comment.id <= (item.last_comment or 0) if number == item.issue else id_of(comment) in item.feedback_handled
        )

    def _answer(self, number: int, comment: Comment, command: str) -> None:
        mark = f"{MARKER}:answers-{comment.id} -->"
        if any(it.body.startswith(mark) for it in self.forge.comments(number)):
            return
        item = self.store.item_for(number)
        is_its_issue = item is not None and item.issue == number
        has_merged = (item.state if item and is_its_issue else self.forge.state_of(number)) == IssueState.MERGED
        follow_up = self._follow_up(id_of(comment), number, command) if has_merged else None
        words = f"This has merged, so that is now #{follow_up}." if follow_up else _NOT_IN_HAND
        self.forge.add_comment(number, f"{mark}\n{words}")

    def _follow_up(self, purpose: str, number: int, words: str) -> int:
        title = one_line(f"Follow-up to #{number}: {words}", 120)
        body = f"This was asked of #{number}, whose change has merged:\n\n{words}"
        follow_up = self.own_issues.open(f"follow-up to {purpose}", title, body, self.settings.tiers[-1:])
        self.store.ledger.add("follow-up", number, f"#{number} has merged, so what you asked of it is now #{follow_up}")
        return follow_up
