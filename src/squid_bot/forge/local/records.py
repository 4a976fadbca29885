"""The local forge's rows, with its issues, labels and comments. Whoever can write the database is the owner."""

from collections.abc import Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound
from squid_bot.forge.model import Check, Comment, Issue, ItemState, Label, Reference, WorkflowRun
from squid_bot.forge.references import closed_by
from squid_bot.store.database import Database
from squid_bot.store.table import Table

OWNER = "owner"
MOST_RECENT_COMMENTS = 200
Labels = dict[str, Label]


class LocalPull(Struct, frozen=True):
    number: int
    title: str
    body: str
    branch: str
    head: str  # as last seen; the branch is the truth while it is open
    labels: dict[str, Label]
    created_at: float
    state: ItemState = "open"
    draft: bool = True
    ready_at: float | None = None
    merge_commit: str | None = None  # recorded before the base moves, so that a crash cannot hide a merge
    merged_onto: str | None = None
    merged_at: float | None = None


class LocalComment(Struct, frozen=True):
    number: int
    comment: Comment


class LocalRun(Struct, frozen=True):
    run: WorkflowRun
    pr: int | None  # None for a run on the base
    jobs: tuple[Check, ...]  # of every attempt
    recipe: str = ""  # which commands they are
    tested: str | None = None  # the head merged into the base, as made when the first attempt began
    launched: bool = False  # this attempt has been handed to a job

    @property
    def latest_jobs(self) -> list[Check]:
        return list({job.name: job for job in self.jobs}.values())


class JobLog(Struct, frozen=True):
    job_id: int
    path: str


class LocalRecords:
    def __init__(self, database: Database) -> None:
        self.transaction = database.transaction
        self.next_number = database.next_number
        self.issues = Table(database, "local_issue", Issue, lambda it: it.number, lambda it: it.state)
        self.pulls = Table(database, "local_pull", LocalPull, lambda it: it.number, lambda it: it.state)
        self.comments = Table(
            database, "local_comment", LocalComment, lambda it: it.comment.id, lambda it: str(it.number)
        )
        self.logs = Table(database, "local_log", JobLog, lambda it: it.job_id)
        self.runs = Table(database, "local_run", LocalRun, lambda it: it.run.id, _run_shelf)

    def runs_on(self, head: str) -> list[LocalRun]:
        """Oldest first."""
        with self.transaction(writing=False):  # a run that finishes between the two reads must not vanish
            active = [record for record in self.active_runs() if record.run.head == head]
            return sorted([*self.runs.on(head), *active], key=lambda record: record.run.id)

    def active_runs(self) -> list[LocalRun]:
        return self.runs.on("active")


def _run_shelf(record: LocalRun) -> str:
    return record.run.head if record.run.finished else "active"


class LocalTracker:
    def __init__(self, records: LocalRecords, clock: Clock) -> None:
        self._records = records
        self._clock = clock

    def state_of(self, number: int) -> ItemState:
        return self._either(number).state

    def state_elsewhere(self, reference: str) -> ItemState:
        raise NotFound(f"the local forge cannot read {reference}")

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

    def edit_issue(self, number: int, title: str | None, body: str | None) -> None:
        with self._records.transaction():
            issue = self.issue(number)
            body = issue.body if body is None else body
            self._records.issues.put(replace(issue, title=title or issue.title, body=body))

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

    def remove_labels(self, issue: Issue, labels: Sequence[str]) -> None:
        unwanted = issue.labels.keys() & labels
        self._relabel(issue.number, lambda held: {name: kept for name, kept in held.items() if name not in unwanted})

    def comments(self, number: int) -> list[Comment]:
        return [record.comment for record in self._records.comments.on(str(self._either(number).number))]

    def recent_comments(self, since: float) -> list[tuple[int, Comment]]:
        last = max(map(int, self._records.comments.keys()), default=0)
        recent = self._records.comments.since(last - MOST_RECENT_COMMENTS)
        return [(record.number, record.comment) for record in recent if record.comment.created_at >= since]

    def add_comment(self, number: int, body: str) -> None:
        comment = Comment(self._records.next_number("local_comment"), body, OWNER, True, True, self._clock.now())
        with self._records.transaction():
            record = self._either(number)
            self._records.comments.put(LocalComment(number, comment))
            if isinstance(record, Issue):
                self._records.issues.put(replace(record, comment_count=len(self.comments(number))))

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
        closers: dict[Reference, list[int]] = {}
        for pull in self._records.pulls.on("open"):
            for number in closed_by(pull.body):
                closers.setdefault(number, []).append(pull.number)
        return [replace(issue, open_prs=tuple(closers.get(issue.number, ()))) for issue in issues]
