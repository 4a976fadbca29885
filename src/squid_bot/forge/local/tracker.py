"""The local forge's issues, labels and comments. Whoever can write the database is the owner."""

from collections.abc import Callable, Sequence

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound
from squid_bot.forge.labels import closed_by
from squid_bot.forge.local.records import LocalComment, LocalPull, LocalRecords
from squid_bot.forge.model import Comment, Issue, ItemState, Label

OWNER = "owner"
Labels = dict[str, Label]


class LocalTracker:
    def __init__(self, records: LocalRecords, clock: Clock) -> None:
        self._records = records
        self._clock = clock

    def state_of(self, number: int) -> ItemState:
        return self._either(number).state

    def issues(self, labels: Sequence[str] = (), closed_too: bool = False) -> list[Issue]:
        issues = self._records.issues.all() if closed_too else self._records.issues.on("open")
        return self._with_open_prs([issue for issue in issues if not labels or issue.labels.keys() & labels])

    def issue(self, number: int) -> Issue:
        if issue := self._records.issues.get(number):
            return replace(self._with_open_prs([issue])[0], merged_prs=self._merged_for(issue))
        raise NotFound(f"there is no issue #{number}")

    def create_issue(self, title: str, body: str, labels: Sequence[str]) -> int:
        with self._records.transaction():
            number = self._records.next_number("local_item")
            labelled = dict.fromkeys(labels, self._label())
            self._records.issues.put(Issue(number, title, body, OWNER, labels=labelled, created_at=self._clock.now()))
        return number

    def close_issue(self, number: int) -> None:
        with self._records.transaction():
            self._records.issues.put(replace(self.issue(number), state="closed"))

    def reopen_issue(self, number: int) -> None:
        with self._records.transaction():
            self._records.issues.put(replace(self.issue(number), state="open"))

    def add_label(self, number: int, label: str) -> None:
        self._relabel(number, lambda labels: {label: self._label(), **labels})

    def remove_label(self, number: int, label: str) -> None:
        self._relabel(number, lambda labels: {name: kept for name, kept in labels.items() if name != label})

    def comments(self, number: int) -> list[Comment]:
        return [record.comment for record in self._records.comments.on(str(self._either(number).number))]

    def add_comment(self, number: int, body: str) -> None:
        comment = Comment(self._records.next_number("local_comment"), body, OWNER, True, True, self._clock.now())
        self._records.comments.put(LocalComment(self._either(number).number, comment))

    def edit_comment(self, comment_id: int, body: str) -> None:
        record = self._records.comments.get(comment_id)
        if record is None:
            raise NotFound(f"there is no comment {comment_id}")
        self._records.comments.put(replace(record, comment=replace(record.comment, body=body)))

    def _label(self) -> Label:
        return Label(OWNER, by_writer=True, at=self._clock.now())

    def _relabel(self, number: int, change: Callable[[Labels], Labels]) -> None:
        with self._records.transaction():
            record = self._either(number)
            if isinstance(record, Issue):
                self._records.issues.put(replace(record, labels=change(record.labels)))
            else:
                self._records.pulls.put(replace(record, labels=change(record.labels)))

    def _either(self, number: int) -> Issue | LocalPull:
        if record := self._records.issues.get(number) or self._records.pulls.get(number):
            return record
        raise NotFound(f"there is no issue or pull request #{number}")

    def _merged_for(self, issue: Issue) -> tuple[int, ...]:
        merged = self._records.pulls.on("merged") if issue.state == "closed" else ()
        return tuple(pull.number for pull in merged if issue.number in closed_by(pull.body))

    def _with_open_prs(self, issues: list[Issue]) -> list[Issue]:
        closers: dict[int, list[int]] = {}
        for pull in self._records.pulls.on("open"):
            for number in closed_by(pull.body):
                closers.setdefault(number, []).append(pull.number)
        return [replace(issue, open_prs=tuple(closers.get(issue.number, ()))) for issue in issues]
