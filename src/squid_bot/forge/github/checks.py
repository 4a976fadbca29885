"""Turns all that GitHub keeps on a commit, superseded runs included, into the results that count."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from squid_bot.forge.github.replies import Json, instant, optional_instant
from squid_bot.forge.model import Check, CheckState, CommitChecks, WorkflowRun

# Runs started in other ways, such as by hand or by a schedule, satisfy no required check.
COUNTED_EVENTS = frozenset(
    {"push", "pull_request", "pull_request_target", "pull_request_review", "merge_group"}
    | {"deployment", "deployment_status", "dynamic"}
)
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

    def results(self) -> list[Check]:
        checks = [check for _, check in sorted(self.checks.items())]
        if self.run is None or self.run.attempt > 1:  # within a first attempt, two of one name are two jobs
            checks = list({check.name: check for check in checks}.values())
        run = self.run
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

    def current_suites(self) -> list[Suite]:
        newest: dict[tuple[str, str], Suite] = {}
        for run, suite in self.workflow_suites():
            replaced = any(other.file == suite.file and later.id > run.id for later, other in self.workflow_suites())
            if not (run.conclusion == "cancelled" and replaced):
                newest[suite.file, run.event] = suite
        return [*newest.values(), *(suite for suite in self.suites if suite.run is None)]

    def workflow_suites(self) -> list[tuple[WorkflowRun, Suite]]:
        """Oldest first."""
        counted = [(suite.run, suite) for suite in self.suites if suite.run and suite.run.event in COUNTED_EVENTS]
        return sorted(counted, key=lambda pair: pair[0].id)

    def current_statuses(self) -> list[Check]:
        return list({status.name.casefold(): status for status in self.statuses}.values())

    def results(self, required: Iterable[str] = ()) -> CommitChecks:
        suites = self.current_suites()
        spelling = {name.casefold(): name for name in required}  # a status's name ignores case
        statuses = [replace(it, name=spelling.get(it.name.casefold(), it.name)) for it in self.current_statuses()]
        return CommitChecks(
            self.sha,
            checks=(*(check for suite in suites for check in suite.results()), *statuses),
            runs=tuple(suite.run for suite in suites if suite.run),
            unreadable=self.unreadable,
            first_seen_at=min((suite.created_at for suite in self.suites if suite.created_at), default=None),
        )


def state_of(conclusion: str | None) -> CheckState:
    """Whatever is not known to be something else is a failure."""
    return _STATES.get(conclusion, "failure")


def conclusion_of(node: Json) -> str | None:
    """Of a check run, job, suite or run, from either API. A rerun may still show its earlier one."""
    finished = (node["status"] or "").lower() == "completed"
    return (node["conclusion"] or "stale").lower() if finished else None


def is_whole(commit: Json) -> bool:
    rollup = commit["statusCheckRollup"]
    connections = [commit["checkSuites"], *([rollup["contexts"]] if rollup else [])]
    return all(found and found["totalCount"] <= len(found["nodes"]) for found in connections)


def from_graphql(commit: Json) -> Reports:
    suites = {node["databaseId"]: _suite(node, commit["oid"]) for node in commit["checkSuites"]["nodes"]}
    statuses = []
    for node in commit["statusCheckRollup"]["contexts"]["nodes"] if commit["statusCheckRollup"] else ():
        if node["__typename"] == "CheckRun":
            times = (node["startedAt"], node["completedAt"])
            check = _check(node, node["detailsUrl"], node["title"], *times)
            suites.setdefault(node["checkSuite"]["databaseId"], Suite()).add(node["databaseId"], check)
        else:
            statuses.append(_status(node, node["targetUrl"], node["createdAt"]))
    return Reports(commit["oid"], list(suites.values()), sorted(statuses, key=lambda it: it.created_at or 0))


def _suite(node: Json, sha: str) -> Suite:
    created_at, found = instant(node["createdAt"]), node["workflowRun"]
    if found is None:
        return Suite(created_at)
    conclusion = conclusion_of(node)
    run = WorkflowRun(
        id=found["databaseId"],
        workflow=found["workflow"]["name"],
        head=sha,
        created_at=instant(found["createdAt"]),
        attempt=found["runAttempt"],
        finished=conclusion is not None,
        conclusion=conclusion,
        event=found["event"],
        branch=(node["branch"] or {}).get("name", ""),
        url=found["url"],
    )
    return Suite(created_at, run, found["workflow"]["resourcePath"].rpartition("/")[2])


def suite_from_rest(node: Json) -> Suite:
    conclusion = conclusion_of(node)
    run = WorkflowRun(
        id=node["id"],
        workflow=node["name"] or node["path"],
        head=node["head_sha"],
        created_at=instant(node["created_at"]),
        attempt=node.get("run_attempt", 1),
        finished=conclusion is not None,
        conclusion=conclusion,
        event=node["event"],
        branch=node["head_branch"] or "",
        url=node["html_url"],
    )
    return Suite(run.created_at, run, node["path"].partition("@")[0].rpartition("/")[2])


def check_run_from_rest(node: Json) -> Check:
    return _check(node, node["details_url"], node["output"]["title"], node["started_at"], node["completed_at"])


def job_from_rest(node: Json) -> Check:
    check = _check(node, node["html_url"], None, node["started_at"], node["completed_at"])
    created_at, attempt = instant(node["created_at"]), node.get("run_attempt", 1)
    return replace(check, run_id=node["run_id"], job_id=node["id"], attempt=attempt, created_at=created_at)


def status_from_rest(node: Json) -> Check:
    return _status(node, node["target_url"], node["created_at"])


def _check(node: Json, url: str | None, summary: str | None, started: str | None, completed: str | None) -> Check:
    conclusion = conclusion_of(node)
    return Check(
        node["name"],
        state_of(conclusion),
        conclusion,
        url=url,
        summary=summary or "",
        started_at=optional_instant(started),
        completed_at=optional_instant(completed),
    )


def _status(node: Json, url: str | None, created: str) -> Check:
    word, at = node["state"].lower(), instant(created)
    check = Check(node["context"], state_of(word), url=url, summary=node["description"] or "", created_at=at)
    return check if check.state == "pending" else replace(check, conclusion=word, completed_at=at)
