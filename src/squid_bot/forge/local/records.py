"""The local forge's rows."""

from msgspec import Struct

from squid_bot.forge.model import Check, Comment, Issue, ItemState, Label, WorkflowRun
from squid_bot.store.database import Database
from squid_bot.store.table import Table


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
