"""Turns all that GitHub keeps on a commit, superseded runs included, into the results that count."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from squid_bot.forge.model import Check, CheckState, CommitChecks, JobStep, WorkflowRun

# Runs started in other ways, such as by hand or by a schedule, satisfy no required check.
COUNTED_EVENTS = frozenset(
    {"push", "pull_request", "pull_request_target", "pull_request_review", "merge_group"}
    | {"deployment", "deployment_status", "dynamic"}
)
_HOUSEKEEPING = re.compile(r"Set up (job|runner)|Complete (job|runner)|Post |.*[Cc]heck ?out|.* containers$")
Steps = Sequence[JobStep]
_STATES: dict[str | None, CheckState] = {
    None: "pending",
    "pending": "pending",
    "expected": "pending",
    "success": "success",
    "skipped": "skipped",
    "neutral": "skipped",
    "cancelled": "cancelled",
    "stale": "cancelled",
    "action_required": "blocked",
}


@dataclass
class Suite:
    """A workflow run with its jobs, or what one third party's App has reported."""

    created_at: float | None = None
    run: WorkflowRun | None = None
    file: str = ""  # the workflow's
    checks: dict[int, Check] = field(default_factory=dict)  # by id, which rises with time

    def add(self, check_id: int, check: Check) -> None:
        """A job's id is in its URL; that it equals its check run's is likely but not promised."""
        if self.run:
            linked = re.search(r"/job/(\d+)", check.url or "")
            job_id = int(linked[1]) if linked else check_id
            check = replace(check, run_id=self.run.id, job_id=job_id, attempt=self.run.attempt)
        self.checks[check_id] = check

    @property
    def jobs(self) -> list[Check]:
        checks = [check for _, check in sorted(self.checks.items())]
        if self.run is None or self.run.attempt > 1:  # within a first attempt, two of one name are two jobs
            return list({check.name: check for check in checks}.values())
        return checks

    @property
    def skipped(self) -> set[str]:
        return {job.name for job in self.jobs if job.state == "skipped"}

    def results(self) -> list[Check]:
        checks, run = self.jobs, self.run
        if run and run.finished and not any(check.failed for check in checks):
            # A run that could not start, or awaits approval, has no job to show for it.
            whole = Check(run.workflow, state_of(run.conclusion), run.conclusion, run.id, url=run.url)
            checks += [replace(whole, attempt=run.attempt)] if whole.failed else []
        return checks


@dataclass
class Reports:
    """Everything reported on one commit."""

    sha: str
    suites: list[Suite] = field(default_factory=list)
    statuses: list[Check] = field(default_factory=list)  # oldest first
    unreadable: str | None = None
    partial_view: bool = False  # the token cannot see third parties' check runs

    @property
    def first_seen_at(self) -> float | None:
        return min((suite.created_at for suite in self.suites if suite.created_at), default=None)

    def workflow_suites(self) -> list[tuple[WorkflowRun, Suite]]:
        """Oldest first."""
        counted = [(suite.run, suite) for suite in self.suites if suite.run and suite.run.event in COUNTED_EVENTS]
        return sorted(counted, key=lambda pair: pair[0].id)

    def successions(self) -> list[list[Suite]]:
        """For each workflow and event its runs, newest first. A cancelled one goes with the run that replaced it."""
        found: dict[tuple[str, str], list[Suite]] = {}
        newest_event: dict[str, str] = {}
        for run, suite in reversed(self.workflow_suites()):
            replaced_on = newest_event.setdefault(suite.file, run.event)
            found.setdefault((suite.file, replaced_on if run.conclusion == "cancelled" else run.event), []).append(
                suite
            )
        return list(found.values())[::-1]

    def current_statuses(self) -> list[Check]:
        return list({status.name.casefold(): status for status in self.statuses}.values())

    def look_into_steps(self, steps_of: Callable[[int], Steps], varies_with_event: Callable[[str], bool]) -> None:
        """A job that passes with its work skipped is made a skip, where it would hide an earlier run's result."""

        def hides(job: Check, earlier: Check, file: str) -> bool:
            steps = steps_of(job.job_id or 0)
            if not any(step.conclusion == "skipped" for step in steps):
                return False
            # One that is still running is judged once it has ended.
            return earlier.state == "pending" or _left_out(
                steps, steps_of(earlier.job_id or 0), varies_with_event(file)
            )

        for suites in self.successions():
            for position, suite in enumerate(suites):
                before = [
                    job
                    for older in suites[position + 1 :]
                    for job in older.jobs
                    if job.failed or job.state == "pending"
                ]
                for key, job in suite.checks.items():
                    if job.state == "success" and any(
                        hides(job, it, suite.file) for it in before if it.name == job.name
                    ):
                        suite.checks[key] = replace(job, state="skipped", conclusion="skipped")

    def results(self, required: Iterable[str] = (), of_a_pull: bool = True) -> CommitChecks:
        spelling = {name.casefold(): name for name in required}  # a status's name ignores case
        statuses = [replace(it, name=spelling.get(it.name.casefold(), it.name)) for it in self.current_statuses()]
        of_apps = [check for suite in self.suites if suite.run is None for check in suite.results()]
        jobs, runs = self._standing_jobs()
        # What GitHub runs of its own accord counts only where the owner requires it, and no other job has its name.
        asides = {run.id for run in runs if not run.about_the_code}
        wanted = set(spelling.values() if of_a_pull else ()) - {job.name for job in jobs if job.run_id not in asides}
        jobs = [job for job in jobs if job.run_id not in asides or job.name in wanted]
        runs = [run for run in runs if run.about_the_code or any(job.run_id == run.id for job in jobs)]
        return CommitChecks(self.sha, (*jobs, *of_apps, *statuses), tuple(runs), self.unreadable, self.first_seen_at)

    def _standing_jobs(self) -> tuple[list[Check], list[WorkflowRun]]:
        """A check's result is that of the newest run that really ran it. Runs of other events stand side by side."""
        standing = [_standing_in(suites) for suites in self.successions()]
        jobs = [job for its_jobs, _ in standing for job in its_jobs]
        suites = {run.id: suite for run, suite in self.workflow_suites() if run.about_the_code}
        ran = [(job.name, suites[job.run_id]) for job in jobs if job.run_id in suites and not _was_skipped(job)]

        def is_a_double(job: Check) -> bool:
            own = suites.get(job.run_id or 0)
            others = (suite for name, suite in ran if name == job.name and suite is not own)
            return own is not None and any(_is_double_of(own, other) for other in others)

        jobs = [job for job in jobs if not (_was_skipped(job) and is_a_double(job))]
        return jobs, [run for _, its_runs in standing for run in its_runs]


def _standing_in(succession: Sequence[Suite]) -> tuple[list[Check], list[WorkflowRun]]:
    newest = succession[0]
    assert newest.run
    jobs, runs = newest.results(), [newest.run]
    for older in succession[1:]:
        assert older.run
        skips = [job.name for job in jobs if _was_skipped(job)] if jobs or not newest.run.finished else [""]
        ran = {job.name for job in jobs if not _was_skipped(job)}
        may_add_jobs = any(not run.finished for run in runs)
        kept = [job for job in older.jobs if job.name not in ran and _outlives(job, older.run, skips, may_add_jobs)]
        jobs = [job for job in jobs if all(job.name != other.name for other in kept)] + kept
        if kept or (skips and not older.run.finished):
            runs.append(older.run)
    return jobs, runs


def _outlives(job: Check, run: WorkflowRun, later_skips: Sequence[str], later_may_add_jobs: bool) -> bool:
    """Whether a job's result stands, given that no later run has run a job of its name."""
    if _was_skipped(job) or (job.state == "success" and run.changed_by_draft):
        return False
    if any(job.name.startswith(stem_of(name)) for name in later_skips):
        return True
    return job.state in ("success", "failure") and run.conclusion != "cancelled" and not later_may_add_jobs


def stem_of(job_name: str) -> str:
    """A matrix that is skipped reports once, under a name such as `test (${{ matrix.os }})`. This begins its legs'."""
    return re.split(r" \(|\$\{\{", job_name)[0]


def _was_skipped(job: Check) -> bool:
    return job.conclusion == "skipped"  # a neutral job has the same state, and did run


def _is_double_of(skipper: Suite, runner: Suite) -> bool:
    """Jobs of one name in two files are two jobs, unless a pull request's chose to leave the work to a push's."""
    if skipper.file == runner.file or not (skipper.run and runner.run):
        return skipper.file == runner.file
    was_forced_to_skip = skipper.run.changed_by_draft or any(job.failed for job in skipper.jobs)
    return (runner.run.event, skipper.run.event) == ("push", "pull_request") and not was_forced_to_skip


def _left_out(later: Steps, earlier: Steps, varies_with_event: bool) -> bool:
    """Whether a job that passed skipped work that an earlier one failed in, or was cut off before."""
    skipped = {step.name for step in later if step.conclusion == "skipped"}
    worked = {step.name for step in later if not _HOUSEKEEPING.match(step.name)} - skipped
    unproven = skipped - {step.name for step in earlier if step.conclusion == "success"}
    if not worked or (unproven and varies_with_event):
        return True
    # Steps are skipped for good reasons too, as when a cache makes one needless. Then the job gets further than before.
    stopped_at = {step.name for step in earlier if step.conclusion not in ("success", "skipped")}
    return bool(stopped_at & skipped) and worked.isdisjoint(
        step.name for step in earlier if step.conclusion == "skipped"
    )


def state_of(conclusion: str | None) -> CheckState:
    """Whatever is not known to be something else is a failure."""
    return _STATES.get(conclusion, "failure")
