"""A commit's results. On Gitea each is a status, whoever made it: Actions posts one for each job."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple
from urllib.parse import urljoin

from msgspec.structs import replace

from squid_bot.forge.gitea import replies
from squid_bot.forge.gitea.client import Client
from squid_bot.forge.model import Check, CheckState, CommitChecks, WorkflowRun

# A job is named without its event, so that it is one check on a pull request and on the base.
_OF_A_JOB = re.compile(r"(?P<name>(?P<workflow>.*?) / .*) \((?P<event>push|pull_request\w*|release|schedule)\)", re.S)
_JOB_PAGE = re.compile(r"/actions/runs/(\d+)/jobs/\d+$")
_PATTERN = re.compile(r"[*?\[{\\]")
_STATES: dict[str, CheckState] = {
    "success": "success",
    "failure": "failure",
    "error": "failure",
    "skipped": "skipped",
    "warning": "skipped",  # it proves nothing, and stops nothing
}
# Forgejo and older Giteas post a skipped job as a success, and all post a cancelled one as a failure.
_TOLD_IN_WORDS: dict[str, CheckState] = {"Has been skipped": "skipped", "Has been cancelled": "cancelled"}
_NOT_STARTED = "Blocked by required conditions"
# Branch protection takes a skipped check for a success, so one that has yet to run stays pending.
_POSTED_AS = {"success": "success", "failure": "failure", "cancelled": "error"}


class JobOfRun(NamedTuple):
    run: int
    name: str
    workflow: str
    event: str


class GiteaStatuses:
    def __init__(self, client: Client) -> None:
        self._client = client

    def post(self, commit: str, name: str, state: CheckState, description: str) -> None:
        status = {"context": name, "state": _POSTED_AS.get(state, "pending"), "description": description}
        self._client.write("POST", f"statuses/{commit}", **status)

    def on(self, commit: str) -> tuple[replies.Status, ...]:
        """The latest of each name, from every page. The server's own verdict covers one page, so it is ignored."""
        listed = self._client.get_all_in(f"commits/{commit}/status", replies.Statuses, lambda page: page.statuses)
        return tuple(sorted(listed, key=lambda status: status.id))


def check_name(context: str) -> str:
    return job["name"] if (job := _OF_A_JOB.fullmatch(context)) else context


def is_a_pattern(context: str) -> bool:
    return _PATTERN.search(context) is not None


def results_of(commit: str, statuses: Sequence[replies.Status], server: str, of_a_fork: bool = False) -> CommitChecks:
    checks: list[Check] = []
    by_run: dict[int, list[tuple[JobOfRun, Check]]] = defaultdict(list)
    for status in statuses:
        job = _job_of(status)
        check = _check(status, job, server)
        if job:
            by_run[job.run].append((job, check))
        else:
            checks.append(check)
    runs = []
    for jobs in by_run.values():
        its_checks = [check for _, check in jobs]
        if of_a_fork and all(check.summary == _NOT_STARTED for check in its_checks):  # it awaits approval
            its_checks = [replace(check, state="blocked") for check in its_checks]
        checks += its_checks
        runs.append(_run(commit, jobs[0][0], its_checks))
    first_seen_at = min((check.created_at for check in checks if check.created_at), default=None)
    return CommitChecks(commit, tuple(checks), tuple(runs), first_seen_at=first_seen_at)


def conclusion_of(checks: Sequence[Check]) -> str | None:
    states = {check.state for check in checks}
    if "pending" in states:
        return None
    return next((state for state in ("failure", "cancelled", "blocked", "success") if state in states), "skipped")


def _job_of(status: replies.Status) -> JobOfRun | None:
    job, page = _OF_A_JOB.fullmatch(status.context), _JOB_PAGE.search(status.target_url)
    return JobOfRun(int(page[1]), job["name"], job["workflow"], job["event"]) if job and page else None


def _check(status: replies.Status, job: JobOfRun | None, server: str) -> Check:
    """Any word can be posted. One that we do not know is no result."""
    told = _TOLD_IN_WORDS.get(status.description) if job else None
    state, at = told or _STATES.get(status.status, "pending"), status.created_at.timestamp()
    url = urljoin(server, status.target_url) if status.target_url.startswith("/") and job else status.target_url
    check = Check(check_name(status.context), state, url=url or None, summary=status.description, created_at=at)
    check = replace(check, run_id=job.run) if job else check
    return check if state == "pending" else replace(check, conclusion=told or status.status, completed_at=at)


def _run(commit: str, job: JobOfRun, checks: Sequence[Check]) -> WorkflowRun:
    conclusion = conclusion_of(checks)
    return WorkflowRun(
        id=job.run,
        workflow=job.workflow,
        head=commit,
        created_at=min(check.created_at or 0 for check in checks),
        finished=conclusion is not None,
        conclusion=conclusion,
        event=job.event,
        url=(checks[0].url or "").rpartition("/jobs/")[0],
        can_be_rerun=False,
    )
