"""Reads the base branch and pull requests. A part that cannot be read is marked so, and spoils nothing else."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, reduce
from operator import getitem
from typing import Literal

from msgspec.structs import replace

from squid_bot.config.schema import MERGE_METHODS
from squid_bot.errors import NotFound, ServiceError, SquidError, UsageError
from squid_bot.forge import labels
from squid_bot.forge.github import checks, drafts, queries
from squid_bot.forge.github.actions import Actions
from squid_bot.forge.github.client import Client
from squid_bot.forge.github.drafts import Timeline
from squid_bot.forge.github.replies import (
    Answer,
    Json,
    TooCostly,
    graphql_error,
    instant,
    is_forbidden,
    optional_instant,
)
from squid_bot.forge.github.results import Reports
from squid_bot.forge.github.tracker import People, login_of
from squid_bot.forge.github.watch import Watch
from squid_bot.forge.model import Base, BranchCommit, Comment, CommitChecks, Issue, Label, PullRequest, Snapshot
from squid_bot.forge.protocol import Denied
from squid_bot.forge.workflows import PUSHED, UNREADABLE, Workflow
from squid_bot.lazy import cached_property

# The last resort leaves the checks out. They are then read through REST, at three requests a commit.
PAGES = [
    *({"size": size, "withChecks": True} for size in (20, 10, 5, 1)),
    *({"size": size, "withChecks": False} for size in (5, 1)),
]
PAGES_WITH_COMMENTS = [{**PAGES[0], "size": 19}, *PAGES[1:]]
_CHECK_FIELDS = {"checkSuites", "statusCheckRollup"}
_WORKFLOWS = "workflowFolder"
_ISSUE_FIELDS = {"closingIssuesReferences", "firstIssue"}
_RULE_FIELDS = {"refUpdateRule", "rules"}
_SWITCHES = {"squash": "squashMergeAllowed", "merge": "mergeCommitAllowed", "rebase": "rebaseMergeAllowed"}


class Reader:
    def __init__(
        self,
        client: Client,
        people: People,
        watch: Watch,
        actions: Actions,
        issue_from: Callable[[Json], Issue],
        base: str | None,
        required: Iterable[str],
    ) -> None:
        self._client = client
        self._people = people
        self._watch = watch
        self._actions = actions
        self._issue_from = issue_from
        self._chosen_base = base
        self._configured = frozenset(required)
        # As of the last reading of the base:
        self._base: Base | None = None
        self._required = self._configured

    @cached_property
    def base_branch(self) -> str:
        if self._chosen_base:
            return self._chosen_base
        if default := self._people.access["repository"]["defaultBranchRef"]:
            return str(default["name"])
        raise UsageError(f"{self._client.address.slug} has no commits yet; push the first, then try again")

    def snapshot(self, only: int | None, with_comments: bool) -> Snapshot:
        if only is not None:
            answer = self._one_pull(only, with_base=True)
            base, pr = self._read_base(answer), self._single(answer)
            return Snapshot(base, (pr,) if pr and pr.state == "open" else ())
        wanted = {"base": f"refs/heads/{self.base_branch}", "withComments": with_comments}
        sizes = PAGES_WITH_COMMENTS if with_comments else PAGES
        answers = self._client.pages(queries.PASS, "pullRequests", sizes, lambda first: {**wanted, "withBase": first})
        pages = list(map(_despite_missing_workflows, answers))
        with self._watch.renewed():
            base = self._read_base(pages[0])
            prs = [pr for page in pages for pr in self._listed(page)]
        return Snapshot(base, tuple(prs))

    def pull_request(self, number: int) -> PullRequest:
        if pr := self._single(self._one_pull(number, with_base=False)):
            return pr
        raise NotFound(f"there is no pull request #{number}")

    def _one_pull(self, number: int, with_base: bool) -> Answer:
        variables = {"number": number, "base": f"refs/heads/{self.base_branch}", "withBase": with_base}
        try:
            answer = self._client.query(queries.ONE_PULL, **variables, withChecks=True, withComments=True)
        except TooCostly:
            answer = self._client.query(queries.ONE_PULL, **variables, withChecks=False, withComments=False)
        return _despite_missing_workflows(answer)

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
        rules = rules_of(self.base_branch, ref)
        self._required = self._configured | rules.required
        lineage = [self._reports(commit, its_errors) for commit, its_errors in _lineage(ref["target"], answer)]
        self._watch.add_branch(self.base_branch, lineage[0].sha)
        for age, reports in enumerate(lineage):
            self._watch.add(reports, self._required if age == 0 else ())
        base = replace(rules, commits=tuple(reports.results(self._required, of_a_pull=False) for reports in lineage))
        self._base = base
        return base

    def _listed(self, answer: Answer) -> Iterator[PullRequest]:
        page = answer.data["repository"]["pullRequests"]
        if page["nodes"] is None or page["edges"] is None or not all(edge and edge["node"] for edge in page["edges"]):
            answer.whole()
        for index, (node, edge) in enumerate(zip(page["nodes"], page["edges"], strict=True)):
            errors = answer.errors_under("repository", "pullRequests", "nodes", index)
            yield self._pull(node or edge["node"], errors + _unplaced(answer), asked_for=False)

    def _single(self, answer: Answer) -> PullRequest | None:
        node, errors = answer.data["repository"]["pullRequest"], answer.errors_under("repository", "pullRequest")
        if node and answer.errors_under("repository", "pullRequest", "firstIssue"):
            node["firstIssue"] = None  # whoever wants it reads it by itself
        errors = [error for error in errors if not _ISSUE_FIELDS & set(error["path"])] + _unplaced(answer)
        if node is None and errors and errors[0].get("type") != "NOT_FOUND":
            raise graphql_error(errors[0])
        return self._pull(node, errors, asked_for=True) if node else None

    def _pull(self, node: Json, errors: list[Json], asked_for: bool) -> PullRequest:
        if elsewhere := [error for error in errors if not _CHECK_FIELDS & set(error.get("path") or ())]:
            return unreadable(node, str(graphql_error(elsewhere[0])))
        commit = ((node.get("commits") or {}).get("nodes") or [None])[-1]
        if "labels" not in node or node["labels"]["totalCount"] > len(node["labels"]["nodes"]):
            return unreadable(node, "its labels could not all be read")
        try:
            # The list of commits can lag behind a push, or end on another commit.
            on_head = commit and commit["commit"]["oid"] == node["headRefOid"]
            reports = self._reports(commit["commit"], errors) if on_head else self._reports_by_rest(node["headRefOid"])
            return self._view(node, reports, asked_for)
        except ServiceError as error:
            if error.retry_at or isinstance(error, Denied):
                raise
            return unreadable(node, str(error))

    def _reports(self, commit: Json, errors: list[Json]) -> Reports:
        if _WORKFLOWS in commit:
            self._actions.workflows.note_folder(commit["oid"], (commit[_WORKFLOWS] or {}).get("oid"))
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

    def _view(self, node: Json, reports: Reports, asked_for: bool) -> PullRequest:
        names = (labels.canonical(label["name"]) for label in node["labels"]["nodes"])
        is_the_fleets = node["headRefName"].startswith(labels.FLEET_BRANCH_PREFIX)
        is_ours = is_the_fleets or any(name.startswith(labels.PREFIX) for name in names)
        timeline, workflows = Timeline.of(node), dict[str, Workflow]()
        if node["mergedAt"]:
            self._rewind(reports, instant(node["mergedAt"]))
        if is_ours or asked_for:  # the others are not worth further requests
            reports.look_into_steps(
                self._actions.steps_of_ended_job,
                lambda file: self._workflows_of(reports.sha).get(file, UNREADABLE).varies_with_event,
            )
            workflows = self._workflows_at_release(reports, timeline)
        drafts.mark_runs(reports, timeline, workflows)
        results = reports.results(self._required)
        forced = timeline.times_of("HeadRefForcePushedEvent")
        if results.first_seen_at:  # a forced push can bring back a commit that was checked long ago
            pushed_at = max([results.first_seen_at, *forced])
            # Or it took that commit away, and a plain push, which leaves no event, has brought it back at any time.
            is_in_doubt = node["isCrossRepository"] and pushed_at > results.first_seen_at
            results = replace(results, first_seen_at=None if is_in_doubt else pushed_at)
        if is_ours:
            self._watch.add(reports, self._required)
        return replace(
            outline(node, results),
            labels=self._people.labels_of(node, vouch_for=lambda name: name.startswith((labels.PREFIX, "squid"))),
            mergeable=mergeable(node),
            review=review(node, self._base.approvals if self._base else 0),
            obstacle=obstacle(node, reports, results),
            must_update=node["mergeStateStatus"] == "BEHIND" and not node["isMergeQueueEnabled"],
            goes_by_queue=node["isMergeQueueEnabled"],
            enqueued=node["isInMergeQueue"],
            ready_at=timeline.ready_at,
            forced_at=max(forced, default=None),
            converted=timeline.conversion(lambda: self._people.me),
            awaited=tuple(
                drafts.awaited_runs(reports, timeline, workflows, cache(self._actions.workflows.switched_off))
            ),
            commits=tuple(self._commits(node)),
            closes=self._closed_issues(node) if "log" in node else None,
            # Not for other pull requests, since each person's permission may take a request.
            comments=self._comments(node) if is_the_fleets else None,
            issue=self._first_issue(node) if is_the_fleets else None,
        )

    def _comments(self, node: Json) -> tuple[Comment, ...] | None:
        listed = node.get("comments")
        if listed is None or listed["totalCount"] > len(listed["nodes"]):
            return None
        return tuple(
            self._people.comment_by(login_of(it["author"]), int(it["fullDatabaseId"]), it["body"], it["createdAt"])
            for it in listed["nodes"]
        )

    def _first_issue(self, node: Json) -> Issue | None:
        listed, own = (node.get("firstIssue") or {}).get("nodes") or (), self._client.address.slug.lower()
        here = (it for it in listed if it and it["repository"]["nameWithOwner"].lower() == own)
        return next(map(self._issue_from, here), None)

    def _workflows_at_release(self, reports: Reports, timeline: Timeline) -> dict[str, Workflow]:
        """Empty unless this head was there when a draft was released."""
        if (
            timeline.draft
            or timeline.ready_at is None
            or (reports.first_seen_at or 0) > timeline.ready_at + drafts.LAG_SECONDS
        ):
            return {}
        return self._workflows_of(reports.sha)

    def _workflows_of(self, head: str) -> dict[str, Workflow]:
        return self._actions.workflows.of_pull(head, self._base.tip if self._base else head)

    def _closed_issues(self, node: Json) -> tuple[int, ...] | None:
        """GitHub's own list, which it keeps only for pull requests into the default branch."""
        listed, default = node.get("closingIssuesReferences"), self._people.access["repository"]["defaultBranchRef"]
        if listed is None or node["baseRefName"] != default["name"]:
            return None
        own = self._client.address.slug.lower()
        return tuple(
            it["number"] for it in listed["nodes"] or () if it and it["repository"]["nameWithOwner"].lower() == own
        )

    def _rewind(self, reports: Reports, merged_at: float) -> None:
        """Leaves out what was reported after the merge, which no open pull request could wait for."""
        later = [suite for suite in reports.suites if suite.run and suite.run.created_at > merged_at]
        # Times are in whole seconds, and the merge itself can start a run within its own.
        for run, suite in reports.workflow_suites():
            if run.created_at == merged_at and run.event.startswith("pull_request"):
                workflow = self._actions.workflows.on(reports.sha).get(suite.file, UNREADABLE)
                if workflow.lists("closed") and not workflow.lists(PUSHED):
                    later.append(suite)
        reports.suites = [suite for suite in reports.suites if not any(suite is other for other in later)]
        for suite in (suite for suite in reports.suites if suite.run is None):
            suite.checks = {key: it for key, it in suite.checks.items() if (it.started_at or 0) <= merged_at}
        reports.statuses = [status for status in reports.statuses if (status.created_at or 0) <= merged_at]

    def _commits(self, node: Json) -> Iterator[BranchCommit]:
        log, opener = node.get("log"), login_of(node["author"])
        while log:
            for commit in (it["commit"] for it in log["nodes"] if it["commit"]["parents"]["totalCount"] < 2):
                author = commit["author"] or {"email": None}
                is_another = author["email"] and (author["user"] or {}).get("login") != opener
                yield BranchCommit(commit["message"], f"{author['name']} <{author['email']}>" if is_another else None)
            if not log["pageInfo"]["hasNextPage"]:
                return
            more = self._client.query(queries.MORE_COMMITS, number=node["number"], after=log["pageInfo"]["endCursor"])
            log = more.whole()["repository"]["pullRequest"]["log"]


def _despite_missing_workflows(answer: Answer) -> Answer:
    """GitHub calls a commit without that folder an error. After any other, the field goes, and REST is asked."""
    errors = []
    for error in answer.errors:
        path = error.get("path") or []
        if _WORKFLOWS not in path:
            errors.append(error)
        elif error.get("type") != "NOT_FOUND":
            with suppress(LookupError, TypeError):  # another error has emptied what held it
                del reduce(getitem, path[: path.index(_WORKFLOWS)], answer.data)[_WORKFLOWS]
    return Answer(answer.data, errors)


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


def rules_of(name: str, ref: Json) -> Base:
    """What the repository's settings, classic protection and rulesets ask of a merge. It has no commits yet."""
    classic, rules = ref["refUpdateRule"] or {}, [rule for rule in (ref["rules"] or {"nodes": []})["nodes"] if rule]
    parameters = [rule["parameters"] or {} for rule in rules]
    names = [check["context"] for given in parameters for check in given.get("requiredStatusChecks", ())]
    is_linear = classic.get("requiresLinearHistory") or any(rule["type"] == "REQUIRED_LINEAR_HISTORY" for rule in rules)
    narrowings = [given["allowedMergeMethods"] for given in parameters if given.get("allowedMergeMethods")]
    narrowings += [["SQUASH", "REBASE"]] if is_linear else []
    switched_on = (method for method in MERGE_METHODS if ref["repository"][_SWITCHES[method]])
    return Base(
        name,
        commits=(),
        required=frozenset([*names, *(classic.get("requiredStatusCheckContexts") or ())]),
        approvals=max(given.get("requiredApprovingReviewCount") or 0 for given in (classic, *parameters)),
        merge_methods=tuple(method for method in switched_on if all(method.upper() in it for it in narrowings)),
    )


def outline(node: Json, results: CommitChecks) -> PullRequest:
    """From fields that an error may have taken."""
    return PullRequest(
        number=node["number"],
        title=node["title"],
        base=node["baseRefName"],
        branch=node["headRefName"],
        head=node["headRefOid"],
        checks=results,
        handle=node.get("id", ""),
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
    names = [labels.canonical(label["name"]) for label in (node.get("labels") or {}).get("nodes") or () if label]
    pr = outline(node, CommitChecks(node["headRefOid"], unreadable=why))
    return replace(pr, labels=dict.fromkeys(names, Label()))


def obstacle(node: Json, reports: Reports, results: CommitChecks) -> str | None:
    """An administrator's token could override these, and does not."""
    match node["mergeStateStatus"]:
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
