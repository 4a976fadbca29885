"""Reads the base branch and pull requests. A part that cannot be read is marked so, and spoils nothing else."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from msgspec.structs import replace

from squid_bot.clock import Clock
from squid_bot.errors import NotFound, ServiceError, SquidError, UsageError
from squid_bot.forge import labels
from squid_bot.forge.github import checks, nodes, queries
from squid_bot.forge.github.actions import Actions
from squid_bot.forge.github.checks import Reports
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.drafts import DraftHistory, saw_draft
from squid_bot.forge.github.people import People
from squid_bot.forge.github.replies import (
    Answer,
    Json,
    Unavailable,
    graphql_error,
    is_forbidden,
)
from squid_bot.forge.github.watch import Watch
from squid_bot.forge.model import Base, PullRequest, Snapshot
from squid_bot.forge.protocol import Denied

PAGE_SIZES = (20, 10, 5, 2)  # GitHub ends a query after 10 s, so a page that fails is asked for in halves
_CHECK_FIELDS = {"checkSuites", "statusCheckRollup"}
_RULE_FIELDS = {"refUpdateRule", "rules"}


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
        required, self._approvals_needed = nodes.protection(ref)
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
            return nodes.unreadable(node, str(graphql_error(elsewhere[0])))
        commit = ((node.get("commits") or {}).get("nodes") or [None])[-1]
        if "labels" not in node or node["labels"]["totalCount"] > len(node["labels"]["nodes"]):
            return nodes.unreadable(node, "its labels could not all be read")
        try:
            # The list of commits can lag behind a push, or end on another commit.
            on_head = commit and commit["commit"]["oid"] == node["headRefOid"]
            reports = self._reports(commit["commit"], errors) if on_head else self._reports_by_rest(node["headRefOid"])
            return self._view(node, reports)
        except ServiceError as error:
            if error.retry_at or isinstance(error, Denied):
                raise
            return nodes.unreadable(node, str(error))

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
        history = nodes.draft_history(node)
        self._mark_draft_runs(reports, history)
        results = reports.results(self._required)
        if results.first_seen_at:  # a forced push can bring back a commit that was checked long ago
            forced = nodes.times_of(node, "HeadRefForcePushedEvent")
            results = replace(results, first_seen_at=max([results.first_seen_at, *forced]))
        pr = replace(
            nodes.outline(node, results),
            labels=self._people.labels_of(node, vouch_for=lambda name: name.startswith((labels.PREFIX, "squid"))),
            mergeable=nodes.mergeable(node),
            review=nodes.review(node, self._approvals_needed),
            obstacle=nodes.obstacle(node, reports, results),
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
