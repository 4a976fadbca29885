"""This box as a CI: decides which runs are due, starts them in order, and records their results."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.checks.heads import Heads, PullHead
from squid_bot.checks.results import Outcomes, TreeResults
from squid_bot.clock import DAY, Clock
from squid_bot.config import schema
from squid_bot.errors import NotFound, Refused
from squid_bot.forge.local.records import JobLog, LocalRecords, LocalRun
from squid_bot.forge.model import BASE_HISTORY, Check, CheckState, CommitChecks, JobDetails, WorkflowRun
from squid_bot.git.clone import Clone
from squid_bot.git.command import GitError
from squid_bot.jobs.job import StepResult
from squid_bot.outlook import Outlook
from squid_bot.store.ledger import Ledger
from squid_bot.text import listing

WORKFLOW = "checks"
WATCH_SECONDS = 5  # for a job that is killed, and so rings no bell
KEEP_RUNS = 400 * DAY  # reports look back a year at most


class SharedPass(NamedTuple):
    """Of main together with several pull requests."""

    commit: str
    tree: str
    pulls: tuple[int, ...]


class Batches(Protocol):
    """Whoever tests waiting pull requests together, with these same checks."""

    def will_test(self, number: int, head: str, could_run_alone: bool) -> bool: ...

    def pass_for(self, head: str, tip: str) -> SharedPass | None: ...


class LocalChecks:
    def __init__(
        self,
        checks: Mapping[str, schema.CheckSettings],
        records: LocalRecords,
        clone: Clone,
        jobs: CheckJobs,
        results: TreeResults,
        ledger: Ledger,
        clock: Clock,
        width: int,
        ids_above: int = 0,
    ) -> None:
        self._checks = checks
        self.required = frozenset(checks)
        self._records = records
        self._clone = clone
        self._ids_above = ids_above
        self._jobs = jobs
        self._results = results
        self._ledger = ledger
        self._clock = clock
        self._recipe = jobs.recipe(checks)
        self._prune_at = 0.0
        self._width = width  # runs at once; the rest wait here, to be tested against the newest base

    def results(self, commit: str, pr: int | None) -> CommitChecks:
        runs = [record for record in self._records.runs_on(commit) if (record.pr, record.recipe) == (pr, self._recipe)]
        if not runs:
            return CommitChecks(commit)
        checks = tuple(job for job in runs[-1].latest_jobs if job.name in self._checks)
        skipped_any = any(check.state == "skipped" for check in checks)
        run = replace(runs[-1].run, changed_by_draft=runs[-1].run.on_draft and skipped_any)
        return CommitChecks(commit, checks, (run,), first_seen_at=runs[0].run.created_at)

    def take_turn(
        self, heads: Heads, batches: Batches | None = None, is_landing: Callable[[str], bool] = lambda tip: False
    ) -> Outlook:
        """`is_landing` says whether a batch that has passed is about to move main on from this tip."""
        before = self._records.active_runs(), self._records.runs.keys()
        self._clone.bring(heads.tip)
        self._advance(heads, batches, is_landing)
        active = self._records.active_runs()
        wake_at = self._clock.now() + WATCH_SECONDS if active else None
        return Outlook(bool(active), wake_at, has_news=before != (active, self._records.runs.keys()))

    def _advance(self, wanted: Heads, batches: Batches | None, is_landing: Callable[[str], bool]) -> None:
        heads, base_tip, clone = {pull.number: pull.head for pull in wanted.pulls}, wanted.tip, self._clone
        for record in self._records.active_runs():
            head = heads.get(record.pr) if record.pr else base_tip
            self._follow(record, current=(record.run.head, record.recipe) == (head, self._recipe))
        if not is_landing(base_tip):
            self._queue_if_due(base_tip, wanted.base, None)
        for pull in (pull for pull in wanted.pulls if pull.may_start):
            with suppress(GitError):  # the reading shows that pull request as unreadable
                clone.bring(pull.head)
                if not clone.merge(base_tip, pull.head).conflicts:
                    self._queue_if_due(pull.head, pull.branch, pull)
        self._launch(base_tip, batches, repairs={pull.number for pull in wanted.pulls if pull.fixes_main})
        if self._clock.now() >= self._prune_at:
            self._prune_at = self._clock.now() + DAY
            self._prune(in_use={*heads.values(), *clone.history(base_tip, BASE_HISTORY)})

    def _prune(self, in_use: set[str]) -> None:
        cutoff = self._clock.now() - KEEP_RUNS
        with self._records.transaction():
            for record in self._records.runs.all():
                if record.run.finished and record.run.created_at < cutoff and record.run.head not in in_use:
                    self._records.runs.delete(record.run.id)
                    for job in record.jobs:
                        self._records.logs.delete(job.job_id or 0)

    def label_starts_jobs(self, commit: str) -> bool:
        return False

    def rerun_failed(self, run_id: int) -> None:
        with self._records.transaction():
            record = self.run(run_id)
            failed = [job.name for job in record.latest_jobs if job.failed and job.name in self._checks]
            if not record.run.finished or not failed:
                raise Refused(f"run {run_id} {'has no failed check' if record.run.finished else 'is still going'}")
            run = replace(record.run, attempt=record.run.attempt + 1, finished=False, conclusion=None)
            jobs = (*record.jobs, *(self._new_job(run, name, "pending") for name in failed))
            self._records.runs.put(replace(record, run=run, jobs=jobs, launched=False))

    def run(self, run_id: int) -> LocalRun:
        if record := self._records.runs.get(run_id):
            return record
        raise NotFound(f"there is no run {run_id}")

    def dispatch(self, workflow: str, branch: str) -> None:
        raise Refused(f"the local forge cannot run the workflow {workflow}; add its command to [checks]")

    def dispatched(self, workflow: str, head: str) -> CommitChecks:
        return CommitChecks(head)

    def job_log(self, job_id: int) -> Iterator[bytes]:
        record = self._records.logs.get(job_id)
        try:
            with open(record.path if record else "", "rb") as log:
                yield from iter(partial(log.read, 1 << 20), b"")
        except FileNotFoundError:
            raise NotFound(f"the log of job {job_id} is not kept") from None

    def job_details(self, job_id: int) -> JobDetails:
        return JobDetails()

    def workflow_runs(self, since: float, until: float) -> list[WorkflowRun]:
        return [record.run for record in self._records.runs.all() if since <= record.run.created_at < until]

    def jobs(self, run_id: int) -> list[Check]:
        return list(self.run(run_id).jobs)

    def _queue_if_due(self, head: str, branch: str, pull: PullHead | None) -> None:
        """Due when a check that applies has no result and none on the way."""
        draft = bool(pull and pull.draft)
        applies = {name for name, check in self._checks.items() if check.draft or not draft}
        known = self.results(head, pull.number if pull else None)
        covered = {job.name for job in known.checks if job.state != "skipped"}
        if not self._checks or known.running or (known.runs and applies <= covered):
            return
        with self._records.transaction():
            run = WorkflowRun(
                id=self._next_run_id(),
                workflow=WORKFLOW,
                head=head,
                created_at=self._clock.now(),
                finished=not applies,
                conclusion=None if applies else "skipped",
                event="pull_request" if pull else "push",
                branch=branch,
                on_draft=draft,
            )
            jobs = tuple(self._new_job(run, name, "pending" if name in applies else "skipped") for name in self._checks)
            self._records.runs.put(LocalRun(run, pull.number if pull else None, jobs, self._recipe))

    def _next_run_id(self) -> int:
        above = self._ids_above
        return above + self._records.next_number("local_run", taken=lambda it: self._jobs.is_taken(f"{above + it}.1"))

    def _new_job(self, run: WorkflowRun, name: str, state: CheckState) -> Check:
        job_id = self._ids_above + self._records.next_number("local_job")
        conclusion = None if state == "pending" else state
        return Check(name, state, conclusion, run.id, job_id, attempt=run.attempt, created_at=self._clock.now())

    def _launch(self, base_tip: str, batches: Batches | None, repairs: set[int]) -> None:
        """Main goes first: while it has no result, no failure can be told from its own. Then what would repair it."""
        active = sorted(self._records.active_runs(), key=lambda it: (it.pr is not None, it.pr not in repairs))
        room = self._width - sum(record.launched for record in active)
        for record in (record for record in active if not record.launched):
            run = record.run
            if batches and record.pr and run.attempt == 1 and not run.on_draft:
                if shared := batches.pass_for(run.head, base_tip):
                    self._take_over(record, shared)
                    continue
                if batches.will_test(record.pr, run.head, could_run_alone=room > 0 and not run.left_to_a_batch):
                    self._leave_to_a_batch(record)
                    continue
            room -= self._begin(record, base_tip, has_a_slot=room > 0)

    def _leave_to_a_batch(self, record: LocalRun) -> None:
        """Only this turn chooses between a batch and a job of its own, so that no tree gets both."""
        if not record.run.left_to_a_batch:
            self._records.runs.put(replace(record, run=replace(record.run, left_to_a_batch=True)))

    def _take_over(self, record: LocalRun, shared: SharedPass) -> None:
        """Its base is no commit of main's, so that it merges only as part of that batch."""
        record = replace(record, run=replace(record.run, tested_base=shared.commit), tested=shared.commit)
        others = listing(f"#{number}" for number in shared.pulls if number != record.pr)
        self._finish(self._with_known_passes(record, shared.tree), f", together with {others}" if others else "")

    def _begin(self, record: LocalRun, base_tip: str, has_a_slot: bool) -> bool:
        """Whether it took the slot. A check that has passed on its tree needs none."""
        tree = self._tree_to_test(record, base_tip)
        if tree is None or not self._pending_checks(record):
            self._records.runs.delete(record.run.id)  # it is due again once the conflict is gone
            return False
        record = self._with_known_passes(record, tree)
        if self._pending_checks(record) and not has_a_slot:
            return False
        run = replace(record.run, tested_base=record.run.tested_base or base_tip)
        if not self._pending_checks(record):
            self._finish(replace(record, run=run), ", on files that were tested before")
            return False
        tested = record.tested or self._commit_to_test(record, base_tip, tree)
        self._start(self._records.runs.put(replace(record, run=run, tested=tested, launched=True)))
        return True

    def _tree_to_test(self, record: LocalRun, base_tip: str) -> str | None:
        clone = self._clone
        if record.tested or record.pr is None:
            return clone.tree_of(record.tested or record.run.head)
        merged = clone.merge(base_tip, record.run.head)
        return None if merged.conflicts else merged.tree

    def _commit_to_test(self, record: LocalRun, base_tip: str, tree: str) -> str:
        head, clone = record.run.head, self._clone
        if record.pr is None or clone.is_ancestor(base_tip, head):
            return head
        commit = clone.commit(tree, (base_tip, head), f"Test merge of #{record.pr}")
        clone.keep(f"refs/squid/tested/{record.pr}", commit)
        return commit

    def _with_known_passes(self, record: LocalRun, tree: str) -> LocalRun:
        def as_known(job: Check) -> Check:
            check = self._checks.get(job.name) if job.state == "pending" else None
            known = self._results.pass_of(tree, check) if check else None
            if known is None:
                return job
            now = self._clock.now()
            return replace(job, state="success", conclusion="success", url=known.log, started_at=now, completed_at=now)

        return replace(record, jobs=tuple(map(as_known, record.jobs)))

    def _pending_checks(self, record: LocalRun) -> dict[str, schema.CheckSettings]:
        pending = {job.name for job in record.jobs if job.state == "pending"}
        return {name: check for name, check in self._checks.items() if name in pending}

    def _start(self, record: LocalRun) -> None:
        label = f"checks on {self._subject(record)}"
        self._jobs.start(_job_name(record), record.tested or record.run.head, self._pending_checks(record), label)

    def _follow(self, record: LocalRun, current: bool) -> None:
        job = self._jobs.job(_job_name(record))
        match job.state() if record.launched else None:
            case None if not current and record.run.attempt == 1:
                self._records.runs.delete(record.run.id)
            case "unstarted":
                self._start(record)
            case "running" if record.pr and not current:
                job.ask_to_stop()
            case "finished" | "lost":
                self._record_results(
                    record,
                    self._jobs.finish(_job_name(record), list(self._pending_checks(record))),
                    superseded=not current,
                )

    def _record_results(self, record: LocalRun, outcomes: Outcomes, superseded: bool) -> None:
        judged = self._results.judge(outcomes, were_checks=True) if record.recipe == self._recipe else {}
        tree = self._clone.tree_of(record.tested or record.run.head)
        jobs = [_concluded(job, outcomes.get(job.name), self._clock.now()) for job in record.jobs]
        with self._records.transaction():
            for name, result in judged.items():
                if result.verdict != "unknown":
                    self._results.record(tree, self._checks[name], result)
            self._finish(replace(record, jobs=tuple(jobs)), is_news=not (superseded and record.pr))

    def _finish(self, record: LocalRun, how: str = "", is_news: bool = True) -> None:
        failed = [job.name for job in record.latest_jobs if job.failed]
        passed = [job.name for job in record.latest_jobs if job.state == "success"]
        run = replace(record.run, finished=True, conclusion="failure" if failed else "success")
        with self._records.transaction():
            self._records.runs.put(replace(record, run=run))
            for job in record.jobs:
                if job.url and job.job_id:
                    self._records.logs.put(JobLog(job.job_id, job.url))
            if is_news:
                verdict = f"{listing(failed)} failed" if failed else f"{listing(passed)} passed"
                self._ledger.add("checked", record.pr, f"{self._subject(record)}: {verdict}{how}", run=run.id)

    def _subject(self, record: LocalRun) -> str:
        return f"PR #{record.pr}" if record.pr else f"{record.run.branch} at {record.run.head[:8]}"


def _job_name(record: LocalRun) -> str:
    return f"{record.run.id}.{record.run.attempt}"


def _concluded(job: Check, outcome: tuple[StepResult | None, Path] | None, now: float) -> Check:
    if job.state != "pending":
        return job
    result, log = outcome or (None, None)
    job = replace(job, url=str(log) if log else None)
    if result is None:
        return replace(job, state="cancelled", conclusion="cancelled", completed_at=now)
    state = "success" if result.ok else "failure"
    conclusion = "timed_out" if result.status == "timed_out" else state
    return replace(job, state=state, conclusion=conclusion, started_at=result.started_at, completed_at=result.ended_at)
