"""Takes in what the owner says about an issue in hand: notes, comments and edits. Each is heard exactly once."""

from dataclasses import dataclass

from msgspec.structs import replace

from squid_bot.forge.model import Issue
from squid_bot.forge.protocol import Forge
from squid_bot.forge.remarks import notes_after
from squid_bot.store.states import IssueState
from squid_bot.store.store import Store
from squid_bot.store.work import IssueRecord
from squid_bot.text import one_line, within

LONGEST_NOTE = 8000
EDITED = "The issue has been edited since the work began. Read it again, and bring the work into line with it."


@dataclass(frozen=True)
class Steering:
    forge: Forge
    store: Store

    def hear(self, stored: IssueRecord, item: IssueRecord, issue: Issue | None) -> IssueRecord:
        """Stores `item`, which is `stored` as the forge has it now, with whatever has been said since."""
        requests = [request for request in self.store.requests.of(item.issue) if request.kind == "steer"]
        lasting = [request.text for request in requests]
        item, comments = self._with_comments(item, issue) if issue else (item, [])
        edits = [EDITED] if item.is_begun and stored.says_otherwise(item.title, item.body) else []
        if item == stored and not requests:
            return item
        with self.store.transaction():
            self.store.requests.settle(*requests)
            return self.store.items.put(self._told(item, lasting, [*comments, *edits]))

    def tell(self, item: IssueRecord, note: str) -> None:
        with self.store.transaction():
            self.store.items.put(self._told(item, [note], []))

    def _with_comments(self, item: IssueRecord, issue: Issue) -> tuple[IssueRecord, list[str]]:
        """Until the work begins there is no need to look, as its first brief has them all."""
        if not item.is_begun or issue.comment_count == item.comment_count:
            return item, []
        comments = self.forge.comments(item.issue)
        last_told = item.last_comment
        if last_told is None:  # its last brief had those that were there by then
            began = max((run.started_at for run in self.store.runs.on(str(item.issue))), default=0)
            last_told = max((comment.id for comment in comments if comment.created_at < began), default=0)
        return item.having_read(comments), notes_after(comments, last_told)

    def _told(self, item: IssueRecord, lasting: list[str], passing: list[str]) -> IssueRecord:
        """`lasting` notes join every later brief. The others are in the issue itself."""
        lasting = [within(note, LONGEST_NOTE) for note in lasting]
        notes = [*lasting, *(within(note, LONGEST_NOTE) for note in passing)]
        if not notes:
            return item
        for note in notes:
            self.store.ledger.add("steered", item.issue, f"#{item.issue} steered: {one_line(note, 160)}")
        if not self._has_parts_to_come(item):
            item = replace(item, notes=(*item.notes, *lasting), steering=(*item.steering, *notes))
            return replace(item, approved_head=None, reviewed_head=None)
        for number in item.parts:
            if (part := self.store.items.get(number)) and part.live and part.is_begun:
                for note in notes:
                    self.store.requests.add(number, "steer", f"On its parent, #{item.issue}: {note}")
        return replace(item, notes=(*item.notes, *notes))  # which each part's brief has too

    def _has_parts_to_come(self, item: IssueRecord) -> bool:
        if not item.parts:
            return item.state == IssueState.SPLIT
        parts = (self.store.items.get(number) for number in item.parts if number not in item.waived)
        return any(part is None or part.state != IssueState.MERGED for part in parts)
