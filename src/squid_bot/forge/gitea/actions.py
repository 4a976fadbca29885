"""Gitea Actions: jobs, their logs and dispatched runs. A run goes by its number, which is what its page shows."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound, Refused
from squid_bot.forge import workflows
from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.client import Client
from squid_bot.forge.gitea.history import PastJobs, state_named
from squid_bot.forge.http import segment
from squid_bot.forge.model import DISPATCH_EVENT, Check, CommitChecks, JobDetails, JobStep, WorkflowRun
from squid_bot.forge.protocol import Denied
from squid_bot.git.clone import Clone

FOLDERS = (".forgejo/workflows", ".gitea/workflows", ".github/workflows")  # the first that exists hides the others
ATTEMPT = 10**12  # a job keeps its id when it is run again, but each log needs its own, so ours counts attempts too
NO_LOG = "Gitea shows this job's log only to the repository's owners, or on its page"


class Actions:
    def __init__(self, client: Client, clone: Clone, clock: Clock) -> None:
        self.workflows_on = lru_cache(maxsize=16)(self._workflows_on)
        self._client = client
        self._clone = clone
        self._past = PastJobs(client, clock)
        self._job_id = lru_cache(maxsize=4096)(self._find_job_id)

    def label_starts_jobs(self, commit: str) -> bool:
        return any(workflow.runs_jobs_on_labels for workflow in self.workflows_on(commit).values())

    def rerun_failed(self, run_id: int) -> None:
        page = f"{self._client.address.url}/{self._client.address.slug}/actions/runs/{run_id}"
        raise Refused(f"Gitea's API cannot run a job again; press “Re-run” at {page}")

    def dispatch(self, workflow: str, branch: str) -> None:
        try:
            self._client.write("POST", f"actions/workflows/{segment(workflow)}/dispatches", ref=f"refs/heads/{branch}")
        except NotFound:
            raise Refused(f"Gitea has no workflow {workflow} to start on {branch}; correct matrix_workflow") from None

    def dispatched(self, workflow: str, head: str) -> CommitChecks:
        """Such a run posts no status, so only the list of runs shows it."""
        try:
            runs = [run for run in self._runs_on(head) if _is_a_dispatch_of(workflow, run)]
        except (Denied, NotFound):
            raise Refused("matrix_workflow needs the list of runs, which Gitea 1.25 shows to owners alone") from None
        if not runs:
            return CommitChecks(head)
        run = max(runs, key=lambda it: it.id)
        checks = tuple(_as_a_check(job, run) for job in self._jobs_of(run))
        found = WorkflowRun(
            id=run.run_number,
            workflow=workflow,
            head=head,
            created_at=replies.seconds(run.started_at) or 0,
            finished=run.status == "completed",
            conclusion=run.conclusion or None,
            event=DISPATCH_EVENT,
            url=run.html_url,
            can_be_rerun=False,
        )
        return CommitChecks(head, checks, (found,))

    def job_log(self, job_id: int) -> Iterator[bytes]:
        self._job(job_id)  # the log of an unknown job is a server error
        try:
            yield from self._client.download(f"actions/jobs/{job_id % ATTEMPT}/logs")
        except NotFound:
            raise NotFound(f"the log of job {job_id} has expired, or the job never started") from None

    def job_details(self, job_id: int) -> JobDetails:
        steps = self._job(job_id).steps
        return JobDetails(steps=tuple(JobStep(step.name, step.conclusion) for step in steps) if steps else None)

    def workflow_runs(self, since: float, until: float) -> list[WorkflowRun]:
        return self._past.runs(since, until)

    def jobs(self, run_id: int) -> list[Check]:
        return self._past.jobs(run_id)

    def with_logs(self, results: CommitChecks) -> CommitChecks:
        """Each failed job with the id that its log goes by, or else with the reason why there is none."""

        def with_log(check: Check) -> Check:
            if not (check.run_id and check.state in ("failure", "cancelled")):
                return check
            job_id = self._job_id(results.sha, check)
            return replace(check, job_id=job_id) if job_id else replace(check, summary=f"{check.summary}. {NO_LOG}")

        return replace(results, checks=tuple(map(with_log, results.checks)))

    def _find_job_id(self, commit: str, check: Check) -> int | None:
        page = (check.url or "").rpartition("/actions/")[2]
        with suppress(Denied, NotFound):
            runs = (run for run in self._candidates(commit, check.run_id or 0) if run.head_sha == commit)
            jobs = (job for run in runs for job in self._jobs_of(run))
            return next((_id_of(job) for job in jobs if job.html_url.endswith(f"/actions/{page}")), None)
        return None

    def _candidates(self, commit: str, number: int) -> list[replies.Run]:
        """Others than owners can read a run only by its id. That is its number if no other repository uses Actions."""
        try:
            return self._runs_on(commit)
        except Denied:
            return [self._client.get(f"actions/runs/{number}", replies.Run)]

    def _runs_on(self, commit: str) -> list[replies.Run]:
        listed = self._client.get_all_in("actions/runs", replies.Runs, lambda page: page.workflow_runs, head_sha=commit)
        return [run for run in listed if run.head_sha == commit]

    def _jobs_of(self, run: replies.Run) -> Iterator[replies.Job]:
        return self._client.get_all_in(f"actions/runs/{run.id}/jobs", replies.Jobs, lambda page: page.jobs)

    def _job(self, job_id: int) -> replies.Job:
        with suppress(NotFound):
            job = self._client.get(f"actions/jobs/{job_id % ATTEMPT}", replies.Job)
            if _id_of(job) == job_id:  # or it has been run again, and only the newest log is served
                return job
        raise NotFound(f"Gitea no longer has job {job_id}")

    def _workflows_on(self, commit: str) -> Mapping[str, workflows.Workflow]:
        """By path."""
        self._clone.bring(commit)
        paths = [path for path in self._clone.paths(commit) if path.endswith((".yml", ".yaml"))]
        in_folders = ([path for path in paths if path.startswith(f"{folder}/")] for folder in FOLDERS)
        found = next(filter(None, in_folders), [])
        return {path: workflows.parse(self._clone.contents(f"{commit}:{path}") or b"") for path in found}


def _is_a_dispatch_of(workflow: str, run: replies.Run) -> bool:
    return run.event == DISPATCH_EVENT and run.path.partition("@")[0] == workflow


def _as_a_check(job: replies.Job, run: replies.Run) -> Check:
    state = state_named(job.conclusion)
    return Check(job.name, state, job.conclusion or None, run.run_number, _id_of(job), job.html_url)


def _id_of(job: replies.Job) -> int:
    return job.id + ATTEMPT * max(0, job.run_attempt - 1)
