"""Everything that more than one package reads. A package's private records are its own `Table` on `database`."""

from pathlib import Path

from squid_bot.clock import Clock
from squid_bot.store.database import Database
from squid_bot.store.launching import AgentStanding, Controls, Gate, Hosts
from squid_bot.store.ledger import Ledger, Timesheet
from squid_bot.store.merges import Merge, Proposal, Undo
from squid_bot.store.pulls import Dependencies, MainRecord, PullRecord, Withheld
from squid_bot.store.questions import Questions
from squid_bot.store.receipts import Receipt
from squid_bot.store.requests import Requests
from squid_bot.store.subjects import Setback
from squid_bot.store.table import Cell, Table
from squid_bot.store.work import IssueRecord, Parentage, Run

REVERTED = "reverted"  # the ledger's event
LIVE, ENDED = "live", "ended"
_RECENT_MERGES = """
SELECT key FROM records INDEXED BY merges_by_time WHERE kind = 'merge' AND json_valid(body)
AND coalesce(json_extract(body, '$.undone_at'), json_extract(body, '$.at')) >= ?
"""


class Store:
    def __init__(self, path: Path, repository: str, clock: Clock) -> None:
        self.database = database = Database(path, repository)
        self.transaction = database.transaction
        self.ledger = Ledger(database, clock)
        self.questions = Questions(database, self.ledger, clock)
        self.items = Table(database, "item", IssueRecord, key=lambda item: item.issue, shelf=_by_life)
        self.runs = Table(database, "run", Run, key=lambda run: run.id, shelf=lambda run: str(run.issue))
        self.receipts = Table(database, "receipt", Receipt, key=lambda it: it.pr or 0, shelf=lambda it: str(it.issue))
        self.requests = Requests(database)
        self.parentage = Table(database, "parentage", Parentage, lambda it: it.issue, lambda it: str(it.parent))
        self.merges = Table(database, "merge", Merge, key=lambda it: it.pr, shelf=lambda it: str(it.issue))
        self.undos = Table(database, "undo", Undo, key=lambda undo: undo.issue)
        self.proposals = Table(database, "proposal", Proposal, key=lambda it: it.id, shelf=lambda it: it.state)
        self.gate = Cell(database, "gate", Gate)
        self.agents = Table(database, "agent", AgentStanding, key=lambda agent: agent.name)
        self.controls = Controls(database, self.ledger, self.agents, clock)
        self.hosts = Cell(database, "hosts", Hosts)
        self.timesheet = Timesheet(database)
        self.pulls = Table(database, "pull", PullRecord, key=lambda pull: pull.number, shelf=_by_life)
        self.dependencies = Table(database, "dependencies", Dependencies, key=lambda record: record.number)
        self.withheld = Table(database, "withheld", Withheld, key=lambda record: record.number)
        self.setbacks = Table(database, "setback", Setback, key=lambda setback: setback.subject.topic)
        self.main = Cell(database, "main", MainRecord)

    def item_for(self, number: int) -> IssueRecord | None:
        """The item of this issue, or of this pull request."""
        merge = self.merges.get(number)
        item = self.items.get(merge.issue if merge and merge.issue else number)
        return item or next((item for item in self.items.all() if item.pr == number), None)

    def merged_or_undone(self, since: float) -> list[Merge]:
        return self.merges.among(_RECENT_MERGES, since)

    def ancestors_of(self, item: IssueRecord) -> list[IssueRecord]:
        """The issues of which it is a part, the whole first."""
        parent = self.items.get(item.parent) if item.parent else None
        return [*self.ancestors_of(parent), parent] if parent else []

    def verdicts(self) -> dict[int, PullRecord]:
        """On the open pull requests, by number."""
        return {record.number: record for record in self.pulls.on(LIVE)}

    def once_on_main(self, issue: int | None) -> set[str]:
        """Commits that main has had, and that this issue's branch may be built on. Not the issue's own."""
        runs = self.runs.on(str(issue))
        return {*self.main.get().seen, *(run.start.base for run in runs)} - {run.commit for run in runs}

    def reverted_pulls(self) -> set[object]:
        return {event.data.get("culprit_pr") for event in self.ledger.of_kind(REVERTED)}


def _by_life(record: IssueRecord | PullRecord) -> str:
    return LIVE if record.live else ENDED
