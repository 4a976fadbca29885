"""Workflow runs, their jobs and attempts, and what third parties report."""

import json
import subprocess
import tempfile
from dataclasses import dataclass, field, replace

from tests.support.github.errors import ApiError

FAILED = ("failure", "timed_out", "cancelled")


@dataclass
class Job:
    id: int
    name: str
    attempt: int
    created_at: float
    conclusion: str | None = None
    started_at: float | None = None
    completed_at: float | None = None
    log: str | None = ""  # None once it has expired
    annotations: list[str] = field(default_factory=list)
    steps: dict[str, str] | None = None  # each one's conclusion; None for a single step that ends as the job does
    copied: bool = False  # carried over from an earlier attempt


@dataclass
class Failed:
    """A job's result, where a conclusion alone is not enough."""

    log: str | None = "##[error]Process completed with exit code 1."
    annotations: tuple[str, ...] = ()
    conclusion: str = "failure"
    steps: dict[str, str] | None = None


def with_steps(**results):
    """A job whose `if:` is on its steps. It passes if they are all skipped."""
    steps = {"Set up job": "success", "Run actions/checkout@v4": "success", **results, "Complete job": "success"}
    return Failed(conclusion=next((it for it in results.values() if it in FAILED), "success"), steps=steps)


def failing(*tests):
    return Failed("".join(f"FAILED {test} - assert 1 == 2\n" for test in tests) + Failed.log)


INFRA = Failed("##[error]The runner has received a shutdown signal.")
_UNPAID = "The job was not started because recent account payments have failed or your spending limit needs to be"
BILLING = Failed(None, (f"{_UNPAID} increased.",), steps={})


@dataclass
class Report:
    """A third party's commit status, or its check run."""

    id: int
    sha: str
    name: str
    state: str
    at: float
    is_status: bool = True
    description: str = "Reported"


@dataclass
class Workflow:
    """CI that runs by itself, at once. Each job is a shell command, run on a checkout of the commit under test."""

    jobs: dict[str, str]
    on_drafts: tuple[str, ...] | None = None  # the jobs that run on drafts; None for all
    on_ready: bool = True  # whether `ready_for_review` is among its types
    on_labels: str | None = None  # "run" if any label starts all its jobs again, "skip" if they are then skipped
    slow: bool = False  # its runs stay pending until `finish_runs`

    @property
    def text(self):
        """Its file."""
        types = ["opened", "synchronize", *["ready_for_review"] * self.on_ready]
        types += ["labeled", "unlabeled"] * bool(self.on_labels)
        jobs = {}
        for name, command in self.jobs.items():
            conditions = ["!github.event.pull_request.draft"] * (
                self.on_drafts is not None and name not in self.on_drafts
            )
            conditions += ["(!github.event.label || github.event.label.name == 'ci')"] * (self.on_labels == "skip")
            jobs[name] = {"if": " && ".join(conditions) or "always()", "steps": [{"run": command}]}
        return json.dumps({"on": {"push": {"branches": ["main"]}, "pull_request": {"types": types}}, "jobs": jobs})

    def results(self, bare, tree, draft, only=None):
        with tempfile.TemporaryDirectory() as folder:
            bare.check_out(tree, folder)
            skipped = set(self.jobs) - set(self.on_drafts) if draft and self.on_drafts is not None else ()
            return {name: "skipped" if name in skipped else self._run(name, folder) for name in only or self.jobs}

    def _run(self, name, folder):
        command = self.jobs[name]
        done = subprocess.run(command, shell=True, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        heading, output = f"##[group]Run {command}\n##[endgroup]\n", done.stdout.decode(errors="replace")
        ending = f"##[error]Process completed with exit code {done.returncode}.\n"
        return Failed(heading + output + ending) if done.returncode else "success"


class Run:
    def __init__(self, github, sha, branch, workflow="ci.yml", event="pull_request", tested=None, draft=False):
        self.github, self.sha, self.branch, self.workflow, self.event = github, sha, branch, workflow, event
        self.id, self.suite_id = github.new_id(), github.new_id()
        self.name = workflow.removesuffix(".yml").upper()
        self.run_name = None  # what a workflow's `run-name` made of its event
        self.tested, self.saw_draft = tested or sha, draft  # a rerun sees both as they were
        self.created_at = self.started_at = self.updated_at = github.now()
        self.attempt = 1
        self.jobs = []  # of every attempt
        self.verdict = None  # the conclusion, where the jobs do not give it
        self.between_jobs = False  # unfinished, though every job that it shows has ended
        self.automatic = None
        github.runs[self.id] = self
        github.runs_on[sha].append(self)

    @property
    def path(self):
        """GitHub's own workflows have no file."""
        return f"dynamic/{self.workflow}" if self.event == "dynamic" else f".github/workflows/{self.workflow}"

    @property
    def latest_jobs(self):
        return [job for job in self.jobs if job.attempt == self.attempt]

    @property
    def conclusion(self):
        results = {job.conclusion for job in self.latest_jobs}
        if self.verdict or self.between_jobs or None in results or not results:
            return self.verdict
        if results & {"failure", "timed_out"}:
            return "failure"
        return next(word for word in ("cancelled", "success", *results) if word in results)

    def job(self, name):
        return next((job for job in self.latest_jobs if job.name == name), None)

    def report(self, results):
        """Adds or ends jobs. Each result is "pending", a conclusion, or a `Failed`."""
        with self.github.lock:
            for name, result in results.items():
                self._record(self.job(name) or self.add_job(name), Failed() if result == "failure" else result)
            self.updated_at = self.github.now()
        return self

    def add_job(self, name):
        self.jobs.append(Job(self.github.new_id(), name, self.attempt, self.github.now(), None, self.github.now()))
        return self.jobs[-1]

    def _record(self, job, result):
        if isinstance(result, Failed):
            job.log, job.annotations, job.steps = result.log, list(result.annotations), result.steps
            result = result.conclusion
        if result != "pending":
            job.conclusion, job.completed_at = result, self.github.now()

    def execute(self, workflow, only=None):
        self.automatic = workflow
        return self.report(dict.fromkeys(only or workflow.jobs, "pending")) if workflow.slow else self.finish(only)

    def finish(self, only=None):
        return self.report(self.automatic.results(self.github.bare, self.tested, self.saw_draft, only))

    def rerun_failed(self):
        if self.conclusion is None:
            raise ApiError(403, "This workflow is already running")
        if self.conclusion not in FAILED or not self.jobs or self.event == "dynamic":
            raise ApiError(403, "This workflow run cannot be retried")
        self.github.on_rerun(self)
        before, self.attempt, self.verdict = self.latest_jobs, self.attempt + 1, None
        # No attempt is over within the second in which it, or any of its jobs, began.
        last_start = max(self.started_at, *(job.started_at or 0 for job in before))
        self.started_at = self.updated_at = max(self.github.now(), last_start + 1)
        for job in before:
            if job.conclusion in FAILED:
                self.add_job(job.name).started_at = self.started_at
            else:
                changes = {"id": self.github.new_id(), "attempt": self.attempt, "created_at": self.github.now()}
                self.jobs.append(replace(job, copied=True, **changes))
        if self.automatic:
            self.execute(self.automatic, [job.name for job in before if job.conclusion in FAILED])
