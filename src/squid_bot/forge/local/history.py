"""The local forge's merged pull requests and past runs."""

from collections.abc import Iterator
from functools import cached_property

from squid_bot.forge.history import MergedPull, Overview, PastRun
from squid_bot.forge.local.records import LocalRecords, LocalRun
from squid_bot.forge.local.tracker import OWNER
from squid_bot.forge.model import Check
from squid_bot.store.database import Database


class LocalHistory:
    requests = None

    def __init__(self, database: Database, base_branch: str) -> None:
        self._records = LocalRecords(database)
        self._base_branch = base_branch

    def overview(self) -> Overview:
        return Overview(self._base_branch, len(self._records.pulls.on("open")))

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        pulls = [
            MergedPull(pull.number, pull.title, pull.branch, pull.head, pull.merged_at, pull.merged_at, OWNER)
            for pull in self._records.pulls.on("merged")
            if pull.merged_at is not None and pull.merged_at >= since
        ]
        return iter(sorted(pulls, key=lambda pull: pull.merged_at, reverse=True))

    def runs(self, since: float, until: float) -> list[PastRun]:
        return [_past_run(record) for record in self._runs.values() if since <= record.run.created_at < until]

    def jobs(self, run_id: int) -> list[Check]:
        return list(self._runs[run_id].jobs)

    @cached_property
    def _runs(self) -> dict[int, LocalRun]:
        return {record.run.id: record for record in self._records.runs.all()}


def _past_run(record: LocalRun) -> PastRun:
    run = record.run
    latest = [job for job in record.jobs if job.attempt == run.attempt]
    started_at = min((job.created_at for job in latest if job.created_at), default=run.created_at)
    ended_at = max((job.completed_at for job in latest if job.completed_at), default=started_at)
    return PastRun(run.id, run.workflow, run.attempt, run.conclusion, run.created_at, started_at, ended_at)
