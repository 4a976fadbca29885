"""Reads the base branch and pull requests. A part that cannot be read is marked so, and spoils nothing else."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from msgspec.structs import replace

from squid_bot.clock import MINUTE, Clock
from squid_bot.errors import NotFound, ServiceError, SquidError, UsageError
from squid_bot.forge import labels
from squid_bot.forge.github import checks, queries
from squid_bot.forge.github.actions import Actions
from squid_bot.forge.github.checks import Reports, Suite
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.replies import (
    Answer,
    Json,
    Unavailable,
    graphql_error,
    instant,
    is_forbidden,
    optional_instant,
)
from squid_bot.forge.github.tracker import People, label_name, login_of
from squid_bot.forge.github.watch import Watch
from squid_bot.forge.model import Base, CommitChecks, Label, PullRequest, Snapshot, WorkflowRun
from squid_bot.forge.protocol import Denied

PAGE_SIZES = (20, 10, 5, 2)  # GitHub ends a query after 10 s, so a page that fails is asked for in halves
_CHECK_FIELDS = {"checkSuites", "statusCheckRollup"}
_RULE_FIELDS = {"refUpdateRule", "rules"}

LAG_SECONDS = MINUTE  # how long after its event a run may be created


@dataclass(frozen=True)
class DraftHistory:
    draft: bool
    ready_at: float | None
    labelled_at: tuple[float, ...]  # labels can start runs too


class Reader:
    def __init__(
        self, client: Client, people: People, watch: Watch, base: str | None, required: Iterable[str], clock: Clock
    ) -> None:
        self._client = client
        self._people = people
        self._watch = watch
        self._clock = clock
        self._actions = Actions(client)
        self._tests_draft = lru_cache(maxsize=1024)(self._actions.tests_draft)
        self._chosen_base = base
        self._configured = frozenset(required)
        self._has_attempts = True  # older Enterprise servers lack `runAttempt`
        # As of the last reading of the base:
        self._base: Base | None = None
        self._required = self._configured
        self._approvals_needed = 0

    @cached_property
    def base_branch(self) -> str:
        if self._chosen_base:
            return self._chosen_base
        if default := self._people.access["repository"]["defaultBranchRef"]:
            return str(default["name"])
        raise UsageError(f"{self._client.address.slug} has no commits yet; push the first, then try again")

    def snapshot(self, only: int | None) -> Snapshot:
        if only is not None:
            answer = self._query(queries.ONE_PULL, number=only, withBase=True)
            base, pr = self._read_base(answer), self._single(answer)
            return Snapshot(base, (pr,) if pr and pr.state == "open" else ())
        pages = list(self._pages())
        with self._watch.renewed():
            base = self._read_base(pages[0])
            prs = [pr for page in pages for pr in self._listed(page)]
        return Snapshot(base, tuple(prs))

    def pull_request(self, number: int) -> PullRequest:
        if pr := self._single(self._query(queries.ONE_PULL, number=number, withBase=False)):
            return pr
        raise NotFound(f"there is no pull request #{number}")

    def _query(self, document: str, patient: bool = True, **variables: object) -> Answer:
        send = self._client.query if patient else self._client.query_once
        variables["base"] = f"refs/heads/{self.base_branch}"
        try:
            return send(document if self._has_attempts else document.replace(" runAttempt", ""), **variables)
        except Unavailable as error:
            if not self._has_attempts or "runAttempt" not in str(error):
                raise
        self._has_attempts = False
        return self._query(document, patient, **variables)

    def _pages(self) -> Iterator[Answer]:
        sizes, after = list(PAGE_SIZES), None
        while True:
            try:
                answer = self._query(queries.PASS, patient=False, size=sizes[0], after=after, withBase=after is None)
            except Unavailable:
                if not (sizes := sizes[1:]):
                    raise
                self._clock.sleep(0.5)
                continue
            yield answer
            position = answer.data["repository"]["pullRequests"]["pageInfo"]
            if not position["hasNextPage"]:
                return
            after = position["endCursor"]

    def _read_base(self, answer: Answer) -> Base:
        ref, errors = answer.data["repository"]["ref"], answer.errors_under("repository", "ref")
        for error in errors:
            # Private repositories on the free plan have no rules, and say so with a refusal.
            has_no_rules = _RULE_FIELDS & set(error["path"]) and (is_forbidden(error) or "Upgrade" in error["message"])
            if ref is None or not (has_no_rules or _CHECK_FIELDS & set(error["path"])):
                raise graphql_error(error)
        if ref is None:
            slug = self._client.address.slug
            raise UsageError(f"{slug} has no branch {self.base_branch!r}; correct [repository] base")
        required, self._approvals_needed = protection(ref)
        self._required = self._configured | required
        lineage = [self._reports(commit, its_errors) for commit, its_errors in _lineage(ref["target"], answer)]
        self._watch.add_branch(self.base_branch, lineage[0].sha)
        for age, reports in enumerate(lineage):
            self._watch.add(reports, self._required if age == 0 else ())
        self._base = Base(self.base_branch, tuple(reports.results(self._required) for reports in lineage), required)
        return self._base

    def _listed(self, answer: Answer) -> Iterator[PullRequest]:
        page = answer.data["repository"]["pullRequests"]
        if page["nodes"] is None or page["edges"] is None or not all(edge and edge["node"] for edge in page["edges"]):
            answer.whole()
        for index, (node, edge) in enumerate(zip(page["nodes"], page["edges"], strict=True)):
            errors = answer.errors_under("repository", "pullRequests", "nodes", index)
            yield self._pull(node or edge["node"], errors + _unplaced(answer))

    def _single(self, answer: Answer) -> PullRequest | None:
        node, errors = answer.data["repository"]["pullRequest"], answer.errors_under("repository", "pullRequest")
        errors += _unplaced(answer)
        if node is None and errors and errors[0].get("type") != "NOT_FOUND":
            raise graphql_error(errors[0])
        return self._pull(node, errors) if node else None

    def _pull(self, node: Json, errors: list[Json]) -> PullRequest:
        if elsewhere := [error for error in errors if not _CHECK_FIELDS & set(error.get("path") or ())]:
            return unreadable(node, str(graphql_error(elsewhere[0])))
        commit = ((node.get("commits") or {}).get("nodes") or [None])[-1]
        if "labels" not in node or node["labels"]["totalCount"] > len(node["labels"]["nodes"]):
            return unreadable(node, "its labels could not all be read")
        try:
            # The list of commits can lag behind a push, or end on another commit.
            on_head = commit and commit["commit"]["oid"] == node["headRefOid"]
            reports = self._reports(commit["commit"], errors) if on_head else self._reports_by_rest(node["headRefOid"])
            return self._view(node, reports)
        except ServiceError as error:
            if error.retry_at or isinstance(error, Denied):
                raise
            return unreadable(node, str(error))

    def _reports(self, commit: Json, errors: list[Json]) -> Reports:
        if faults := [error for error in errors if not is_forbidden(error)]:
            return Reports(commit["oid"], unreadable=str(graphql_error(faults[0])))
        if errors or not checks.is_whole(commit):
            return self._reports_by_rest(commit["oid"])
        suites = [suite for suite in commit["checkSuites"]["nodes"] if suite["workflowRun"]]
        for suite in suites:
            if "runAttempt" not in suite["workflowRun"]:
                run = self._client.get(f"actions/runs/{suite['workflowRun']['databaseId']}")
                suite["workflowRun"]["runAttempt"] = run.get("run_attempt", 1)
        return checks.from_graphql(commit)

    def _reports_by_rest(self, sha: str) -> Reports:
        try:
            return self._actions.reports(sha)
        except SquidError as error:
            if isinstance(error, Denied) or (isinstance(error, ServiceError) and error.retry_at):
                raise
            return Reports(sha, unreadable=str(error))

    def _view(self, node: Json, reports: Reports) -> PullRequest:
        history = draft_history(node)
        self._mark_draft_runs(reports, history)
        results = reports.results(self._required)
        if results.first_seen_at:  # a forced push can bring back a commit that was checked long ago
            forced = times_of(node, "HeadRefForcePushedEvent")
            results = replace(results, first_seen_at=max([results.first_seen_at, *forced]))
        pr = replace(
            outline(node, results),
            labels=self._people.labels_of(node, vouch_for=lambda name: name.startswith((labels.PREFIX, "squid"))),
            mergeable=mergeable(node),
            review=review(node, self._approvals_needed),
            obstacle=obstacle(node, reports, results),
            enqueued=node["isInMergeQueue"],
            ready_at=history.ready_at,
        )
        if pr.branch.startswith(labels.FLEET_BRANCH_PREFIX) or any(n.startswith(labels.PREFIX) for n in pr.labels):
            self._watch.add(reports, self._required)
        return pr

    def _mark_draft_runs(self, reports: Reports, history: DraftHistory) -> None:
        for suite in reports.current_suites():
            if suite.run and saw_draft(suite.run, suite, reports, history):
                matters = not history.draft and any(check.state == "skipped" for check in suite.results())
                verdict = self._workflow_tests_draft(suite.file, reports.sha) if matters else None
                suite.run = replace(suite.run, on_draft=True, tests_draft=verdict)

    def _workflow_tests_draft(self, file: str, head: str) -> bool | None:
        """The workflow that ran was the base's and the head's, merged."""
        on_base = self._tests_draft(file, self._base.tip) if self._base else None
        return self._tests_draft(file, head) if on_base is False else on_base


def _unplaced(answer: Answer) -> list[Json]:
    """Errors that name no part of the reply could be about any."""
    return [error for error in answer.errors if not error.get("path")]


def _lineage(commit: Json | None, answer: Answer) -> Iterator[tuple[Json, list[Json]]]:
    """The base's commits, tip first, each with the errors in its checks."""
    path: tuple[str | int, ...] = ("repository", "ref", "target")
    while commit:
        yield commit, [error for field in _CHECK_FIELDS for error in answer.errors_under(*path, field)]
        commit = next(iter(commit.get("parents", {}).get("nodes", ())), None)
        path += ("parents", "nodes", 0)


def protection(ref: Json) -> tuple[frozenset[str], int]:
    """The checks and the number of approvals that classic protection and rulesets require."""
    classic = ref["refUpdateRule"] or {}
    rules = [rule["parameters"] or {} for rule in (ref["rules"] or {"nodes": []})["nodes"] if rule]
    names = [check["context"] for rule in rules for check in rule.get("requiredStatusChecks", ())]
    approvals = max(rule.get("requiredApprovingReviewCount") or 0 for rule in (classic, *rules))
    return frozenset([*names, *(classic.get("requiredStatusCheckContexts") or ())]), approvals


def outline(node: Json, results: CommitChecks) -> PullRequest:
    """From fields that an error may have taken."""
    return PullRequest(
        number=node["number"],
        title=node["title"],
        base=node["baseRefName"],
        branch=node["headRefName"],
        head=node["headRefOid"],
        checks=results,
        body=node.get("body", ""),
        author=login_of(node.get("author")),
        url=node.get("url"),
        state=node.get("state", "open").lower(),
        draft=node.get("isDraft", False),
        fork=node.get("isCrossRepository", True),
        mergeable=None,
        created_at=optional_instant(node.get("createdAt")) or 0,
        updated_at=optional_instant(node.get("updatedAt")) or 0,
        merged_at=optional_instant(node.get("mergedAt")),
        merge_commit=(node.get("mergeCommit") or {}).get("oid"),
    )


def unreadable(node: Json, why: str) -> PullRequest:
    names = [label_name(label["name"]) for label in (node.get("labels") or {}).get("nodes") or () if label]
    pr = outline(node, CommitChecks(node["headRefOid"], unreadable=why))
    return replace(pr, labels=dict.fromkeys(names, Label()))


def times_of(node: Json, kind: str) -> tuple[float, ...]:
    return tuple(instant(event["createdAt"]) for event in node["timelineItems"]["nodes"] if event["__typename"] == kind)


def draft_history(node: Json) -> DraftHistory:
    timeline = node["timelineItems"]
    # Where older events are cut off, it may have been marked ready as late as the first one shown.
    at_the_latest = instant(timeline["nodes"][0]["createdAt"]) if timeline["pageInfo"]["hasPreviousPage"] else None
    ready_at = max(times_of(node, "ReadyForReviewEvent"), default=at_the_latest)
    return DraftHistory(node["isDraft"], ready_at, times_of(node, "LabeledEvent"))


def obstacle(node: Json, reports: Reports, results: CommitChecks) -> str | None:
    """An administrator's token could override these, and does not."""
    match node["mergeStateStatus"]:
        case "BEHIND" if not node["isMergeQueueEnabled"]:
            return f"branch protection wants it up to date with {node['baseRefName']}; update it, or lift that rule"
        case "BLOCKED" if not node["isMergeQueueEnabled"]:
            return "a rule of the repository blocks it, such as one on unresolved threads; its page says which"
        case "UNSTABLE" if reports.partial_view and not (results.running or any(c.failed for c in results.checks)):
            return "a check that this fine-grained token cannot see has not passed; a classic token would name it"
    return None


def mergeable(node: Json) -> bool | None:
    if node["mergeable"] == "CONFLICTING" or node["mergeStateStatus"] == "DIRTY":
        return False
    return None if "UNKNOWN" in (node["mergeable"], node["mergeStateStatus"]) else True


def review(node: Json, approvals_needed: int) -> Literal["changes_requested", "required", "satisfied"]:
    """GitHub's own decision can be empty unless classic protection asks for reviews."""
    opinions = [review["state"] for review in (node["latestOpinionatedReviews"] or {"nodes": []})["nodes"]]
    if "CHANGES_REQUESTED" in (node["reviewDecision"], *opinions):
        return "changes_requested"
    too_few = opinions.count("APPROVED") < approvals_needed
    return "required" if too_few or node["reviewDecision"] == "REVIEW_REQUIRED" else "satisfied"


def saw_draft(run: WorkflowRun, suite: Suite, reports: Reports, history: DraftHistory) -> bool:
    """Whether a workflow run saw its pull request as a draft. GitHub does not record that, so it is inferred.

    A run can be created after the pull request was marked ready and still have been started by an event from before,
    such as a push a second earlier. In doubt the answer is yes, which costs at most one more run.
    """
    ready_at = history.ready_at
    if not run.event.startswith("pull_request"):
        return False
    if history.draft or ready_at is None:
        return history.draft
    if run.created_at < ready_at:
        return True
    earlier = [
        (other, its_suite)
        for other, its_suite in reports.workflow_suites()
        if (its_suite.file, other.event) == (suite.file, run.event) and other.id < run.id
    ]
    if not earlier:  # so this is the run of the push itself
        return min(it.created_at or run.created_at for it in reports.suites) <= ready_at + LAG_SECONDS
    # A run that failed or was cancelled skips jobs for that reason, so only a clean one is compared.
    clean = [its_suite for other, its_suite in earlier if other.conclusion in ("success", "skipped")]
    if run.created_at > ready_at + LAG_SECONDS or any(_skipped(older) > _skipped(suite) for older in clean):
        return False
    push_had_its_run = earlier[0][0].created_at < ready_at
    return not push_had_its_run or any(ready_at - LAG_SECONDS <= at <= ready_at for at in history.labelled_at)


def _skipped(suite: Suite) -> set[str]:
    return {check.name for check in suite.checks.values() if check.state == "skipped"}
