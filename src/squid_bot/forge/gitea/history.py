"""What has merged and what Actions has run, for reports and for learning flaky tests."""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress

from squid_bot.clock import DAY, MINUTE, Clock
from squid_bot.errors import NotFound
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.address import Address
from squid_bot.forge.gitea.client import Client
from squid_bot.forge.gitea.statuses import conclusion_of
from squid_bot.forge.gitea.timelines import plain_title
from squid_bot.forge.model import Check, CheckState, WorkflowRun
from squid_bot.forge.protocol import Denied, ForgeOverview, MergedPull, PastRun

LONGEST_RUN = DAY  # a run's jobs are looked for this far before the time that is asked about
_ENDINGS: dict[str, CheckState] = {it: it for it in ("success", "failure", "cancelled", "skipped")}


def state_named(word: str) -> CheckState:
    return _ENDINGS.get(word, "pending")


class PastJobs:
    """From the list of executions, which unlike the list of runs is open to every writer, and has times.

    It lacks a job that no runner ever took, and does not say how long one waited.
    """

    def __init__(self, client: Client, clock: Clock) -> None:
        self._client = client
        self._clock = clock
        self._lock = threading.Lock()
        self._by_run: dict[int, list[replies.Task]] = {}
        self._reaches_back_to = math.inf
        self._read_at = 0.0

    def runs(self, since: float, until: float) -> list[WorkflowRun]:
        runs = (_run_of(tasks) for tasks in self._since(since - LONGEST_RUN).values())
        return sorted((run for run in runs if since <= run.created_at < until), key=lambda it: (it.created_at, it.id))

    def jobs(self, run_id: int) -> list[Check]:
        if tasks := self._by_run.get(run_id) or self._since(0).get(run_id):
            return _executions(tasks)
        raise NotFound(f"no job of run {run_id} has started")

    def _since(self, time: float) -> dict[int, list[replies.Task]]:
        """The list cannot be filtered, so one pass serves the questions of the next minute."""
        with self._lock:
            if time < self._reaches_back_to or self._clock.now() > self._read_at + MINUTE:
                # Twice as far as is needed, or a caller that goes back day by day would read it all each time.
                start = max(0, 2 * time - self._clock.now())
                self._by_run, self._reaches_back_to = self._read(min(start, time))
                self._read_at = self._clock.now()
            return self._by_run

    def _read(self, since: float) -> tuple[dict[int, list[replies.Task]], float]:
        found, reached = dict[int, replies.Task](), -math.inf
        with suppress(NotFound, Denied):  # Actions is switched off
            for task in self._client.get_all_in("actions/tasks", replies.Tasks, lambda page: page.workflow_runs):
                if task.created_at.timestamp() < since:
                    reached = since
                    break
                found[task.id] = task
        by_run = defaultdict(list)
        for _, task in sorted(found.items()):
            by_run[task.run_number].append(task)
        return dict(by_run), reached


def _executions(tasks: Sequence[replies.Task]) -> list[Check]:
    attempts, executions = Counter[str](), []
    for task in tasks:
        attempts[task.name] += 1
        state = state_named(task.status)
        has_ended = state != "pending"
        execution = Check(
            name=task.name,
            state=state,
            conclusion=task.status if has_ended else None,
            run_id=task.run_number,
            url=task.url,
            attempt=attempts[task.name],
            started_at=task.created_at.timestamp(),
            completed_at=task.updated_at.timestamp() if has_ended else None,
        )
        executions.append(execution)
    return executions


def _run_of(tasks: Sequence[replies.Task]) -> WorkflowRun:
    first, jobs = tasks[0], _executions(tasks)
    conclusion = conclusion_of(list({job.name: job for job in jobs}.values()))
    return WorkflowRun(
        id=first.run_number,
        workflow=first.workflow_id,
        head=first.head_sha,
        created_at=first.created_at.timestamp(),
        attempt=max(job.attempt for job in jobs),
        finished=conclusion is not None,
        conclusion=conclusion,
        event=first.event,
        branch=first.head_branch,
        url=first.url,
    )


class GiteaHistory:
    def __init__(self, address: Address, clock: Clock, max_requests: float = math.inf) -> None:
        self._client = Client(address, clock, max_requests)
        self._past = PastJobs(self._client, clock)

    @property
    def requests(self) -> int:
        return self._client.requests

    def overview(self) -> ForgeOverview:
        repo = self._client.repo()
        return ForgeOverview(repo.default_branch, repo.open_pr_counter)

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        """Gitea cannot sort by the time of a merge, but a merge is an update."""
        seen = set()
        for pull in self._updated_since(since):
            merged_at = replies.seconds(pull.merged_at) if pull.merged else None
            if merged_at is not None and merged_at >= since and pull.number not in seen:
                seen.add(pull.number)
                yield MergedPull(
                    number=pull.number,
                    title=plain_title(pull.title),
                    branch=pull.head.label,
                    head=pull.head.sha,
                    merged_at=merged_at,
                    updated_at=max(merged_at, pull.updated_at.timestamp()),
                    author=pull.author,
                    fork=pull.is_a_forks,
                )

    def _updated_since(self, since: float) -> Iterator[replies.Pull]:
        if not self._client.repo().has_pull_requests:
            return
        began_at = self._client.server_time
        for floor in (since, max(since, began_at - 1)):  # a comment made meanwhile moves one to the page read first
            for pull in self._client.get_all("pulls", replies.Pull, state="closed", sort="recentupdate"):
                if pull.updated_at.timestamp() < floor:
                    break
                yield pull

    def runs(self, since: float, until: float) -> list[PastRun]:
        return list(map(self._past_run, self._past.runs(since, until)))

    def jobs(self, run_id: int) -> list[Check]:
        return self._past.jobs(run_id)

    def _past_run(self, run: WorkflowRun) -> PastRun:
        latest = [job for job in self._past.jobs(run.id) if job.attempt == run.attempt]
        started_at = min(job.started_at or run.created_at for job in latest)
        ended_at = max(job.completed_at or started_at for job in latest)
        return PastRun(run.id, run.workflow, run.attempt, run.conclusion, run.created_at, started_at, ended_at)
