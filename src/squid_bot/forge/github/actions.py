"""GitHub Actions through REST: runs, jobs, logs and reruns, and the history of runs and merges for reports."""

import math
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from squid_bot.clock import Clock
from squid_bot.errors import NotFound, Refused
from squid_bot.forge.github import checks, queries
from squid_bot.forge.github.address import Address
from squid_bot.forge.github.checks import conclusion_of
from squid_bot.forge.github.client import Client, Quota
from squid_bot.forge.github.replies import Json, instant
from squid_bot.forge.github.results import Reports, Suite
from squid_bot.forge.github.tracker import login_of
from squid_bot.forge.github.workflows import Workflows
from squid_bot.forge.http import segment, timestamp
from squid_bot.forge.model import DISPATCH_EVENT, Annotation, Check, CommitChecks, JobDetails, JobStep, WorkflowRun
from squid_bot.forge.protocol import Denied, ForgeOverview, MergedPull, OverBudget, PastRun, Stale
from squid_bot.lazy import cached_property

LIST_CAP = 1000  # GitHub returns no more runs than this for one filter
_RUN_LIST = {"exclude_pull_requests": "true"}


class Actions:
    def __init__(self, client: Client) -> None:
        self._client = client
        self.workflows = Workflows(client)
        self.steps_of_ended_job = lru_cache(maxsize=1024)(self._steps_of)

    def label_starts_jobs(self, commit: str) -> bool:
        return any(workflow.runs_jobs_on_labels for workflow in self.workflows.on(commit).values())

    def rerun_failed(self, run_id: int) -> None:
        try:
            self._client.write("POST", f"actions/runs/{run_id}/rerun-failed-jobs")
        except Refused as refusal:
            if "already running" in str(refusal):
                raise Stale(f"run {run_id} is still going") from None
            raise

    def dispatch(self, workflow: str, branch: str) -> None:
        try:
            self._client.write("POST", f"actions/workflows/{segment(workflow)}/dispatches", ref=branch)
        except NotFound:
            raise Refused(f"the default branch has no workflow {workflow}; correct matrix_workflow") from None

    def dispatched(self, workflow: str, head: str) -> CommitChecks:
        with suppress(NotFound), self._client.for_merging():
            path = f"actions/workflows/{segment(workflow)}/runs"
            found = self._client.get(path, head_sha=head, event=DISPATCH_EVENT)["workflow_runs"]
            if on_head := [run for run in found if run["head_sha"] == head]:
                suite = self._with_jobs(checks.suite_from_rest(max(on_head, key=lambda run: run["id"])))
                return CommitChecks(head, tuple(suite.results()), (suite.run,) if suite.run else ())
        return CommitChecks(head)

    def job_log(self, job_id: int) -> Iterator[bytes]:
        try:
            yield from self._client.download(f"actions/jobs/{job_id}/logs")
        except NotFound:
            raise NotFound(f"the log of job {job_id} has expired, or the job never started") from None

    def job_details(self, job_id: int) -> JobDetails:
        job, notes = self._client.get(f"actions/jobs/{job_id}"), []
        with suppress(Denied, NotFound):  # a fine-grained token cannot read annotations
            notes = self._client.get_all(f"check-runs/{int(job['check_run_url'].rpartition('/')[2])}/annotations")
        return JobDetails(
            tuple(
                Annotation(n["annotation_level"] or "", n["message"] or "", n["path"], n["start_line"]) for n in notes
            ),
            _steps_in(job) if "steps" in job else None,
        )

    def _steps_of(self, job_id: int) -> tuple[JobStep, ...]:
        return _steps_in(self._client.get(f"actions/jobs/{job_id}"))

    def workflow_runs(self, since: float, until: float) -> list[WorkflowRun]:
        found = self._runs_created(math.ceil(since), math.ceil(until) - 1) if since < until else []
        runs = {suite.run.id: suite.run for suite in map(checks.suite_from_rest, found) if suite.run}
        return sorted(runs.values(), key=lambda run: (run.created_at, run.id))

    def _runs_created(self, first: int, last: int) -> list[Json]:
        """In these seconds and those between. A window that GitHub would cut short is split."""
        window = {"created": f"{timestamp(first)}..{timestamp(last)}", **_RUN_LIST}
        page = self._client.get("actions/runs", per_page=100, **window)
        if page["total_count"] >= LIST_CAP and first < last:
            middle = (first + last) // 2
            return self._runs_created(first, middle) + self._runs_created(middle + 1, last)
        if page["total_count"] <= len(page["workflow_runs"]):
            return list(page["workflow_runs"])
        return self._client.get_all("actions/runs", "workflow_runs", **window)

    def jobs(self, run_id: int) -> list[Check]:
        found = self._client.get_all(f"actions/runs/{run_id}/jobs", "jobs", filter="all")
        first_attempt: dict[object, int] = {}
        executions = []
        for job in sorted(map(checks.job_from_rest, found), key=lambda job: (job.attempt, job.job_id)):
            # A later attempt holds copies of the jobs that it did not repeat: new ids, but the old times.
            identity = (job.name, job.started_at, job.completed_at, job.conclusion)
            if first_attempt.setdefault(identity, job.attempt) == job.attempt:
                executions.append(job)
        return executions

    def reports(self, sha: str) -> Reports:
        """For a commit that one query cannot show whole: it has too many checks, or the token may not see them."""
        runs = self._client.get_all("actions/runs", "workflow_runs", head_sha=sha, **_RUN_LIST)
        suites = {run["check_suite_id"]: checks.suite_from_rest(run) for run in runs}
        statuses = [checks.status_from_rest(node) for node in self._client.get_all(f"commits/{sha}/statuses")][::-1]
        try:
            check_runs = self._client.get_all(f"commits/{sha}/check-runs", "check_runs", filter="all")
        except Denied:
            reports = Reports(sha, list(suites.values()), statuses, partial_view=True)
            for _, suite in reports.workflow_suites():
                self._with_jobs(suite)
            return reports
        for node in check_runs:
            suites.setdefault(node["check_suite"]["id"], Suite()).add(node["id"], checks.check_run_from_rest(node))
        return Reports(sha, list(suites.values()), statuses)

    def _with_jobs(self, suite: Suite) -> Suite:
        for job in self.jobs(suite.run.id) if suite.run else ():
            suite.add(job.job_id or 0, job)
        return suite


class Budget(Quota):
    """GitHub's limits, and one of our own."""

    def __init__(self, clock: Clock, allowed: float) -> None:
        super().__init__(clock)
        self._allowed = allowed
        self.spent = 0

    def admit(self, pool: str, for_merging: bool, write: bool) -> None:
        if self.spent >= self._allowed:
            raise OverBudget(f"the budget of {self._allowed} requests is spent")
        super().admit(pool, for_merging, write)
        self.spent += 1


class GitHubHistory(Actions):
    def __init__(self, address: Address, clock: Clock, max_requests: float = math.inf) -> None:
        super().__init__(Client(address, clock))
        self._client.quota = self._budget = Budget(clock, max_requests)

    @property
    def requests(self) -> int:
        return self._budget.spent

    def overview(self) -> ForgeOverview:
        found = self._client.query(queries.OVERVIEW).whole()["repository"]
        return ForgeOverview((found["defaultBranchRef"] or {}).get("name"), found["pullRequests"]["totalCount"])

    def merged(self, since: float = 0) -> Iterator[MergedPull]:
        seen = set()
        for pull in self._updated_since(since):
            if pull.merged_at >= since and pull.number not in seen:
                seen.add(pull.number)
                yield pull

    def _updated_since(self, since: float) -> Iterator[MergedPull]:
        """GitHub cannot sort by the time of a merge, but a merge is an update."""
        pulls, cursor = self._page_of_merged(None)
        yield from pulls
        paged = False
        while cursor and pulls[-1].updated_at >= since:
            (pulls, cursor), paged = self._page_of_merged(cursor), True
            yield from pulls
        if paged:  # a comment made meanwhile moves a pull request to the page that was read first
            yield from self._page_of_merged(None)[0]

    def _page_of_merged(self, after: str | None) -> tuple[list[MergedPull], str | None]:
        page = self._client.query(queries.MERGED, after=after).whole()["repository"]["pullRequests"]
        following = page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None
        return [_merged_pull(node) for node in page["nodes"]], following

    def runs(self, since: float, until: float) -> list[PastRun]:
        found = self._runs_created(math.ceil(since), math.ceil(until) - 1)
        return [self._past_run(node) for node in {node["id"]: node for node in found}.values()]

    def _past_run(self, node: Json) -> PastRun:
        return PastRun(
            id=node["id"],
            workflow=self._workflow_of(node),
            attempt=node.get("run_attempt", 1),
            conclusion=conclusion_of(node),
            created_at=instant(node["created_at"]),
            started_at=instant(node.get("run_started_at") or node["created_at"]),
            ended_at=instant(node["updated_at"]),
        )

    def _workflow_of(self, node: Json) -> str:
        """Under `run-name`, a run's name can be its title, which may quote a pull request and must not be published."""
        if node["name"] and node["name"] != node.get("display_title"):
            return str(node["name"])
        return self._workflow_names.get(node["workflow_id"]) or str(node["path"].partition("@")[0].rpartition("/")[2])

    @cached_property
    def _workflow_names(self) -> dict[int, str]:
        return {node["id"]: node["name"] for node in self._client.get_all("actions/workflows", "workflows")}


def _steps_in(job: Json) -> tuple[JobStep, ...]:
    return tuple(JobStep(step["name"], step["conclusion"]) for step in job.get("steps", ()))


def _merged_pull(node: Json) -> MergedPull:
    author, merged_at = login_of(node["author"]), instant(node["mergedAt"])
    return MergedPull(
        number=node["number"],
        title=node["title"],
        branch=node["headRefName"],
        head=node["headRefOid"],
        merged_at=merged_at,
        updated_at=max(merged_at, instant(node["updatedAt"])),
        author=author,
        by_bot=author.endswith("[bot]"),
        fork=node["isCrossRepository"],
    )
