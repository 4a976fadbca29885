"""The stand-in's state, as GraphQL shows it to one token."""

from tests.support.github.errors import ApiError, found
from tests.support.github.executor import connection
from tests.support.github.pulls import Issue, Pull
from tests.support.github.shapes import stamp

_EVENT_TYPES = {
    "LABELED_EVENT": "LabeledEvent",
    "UNLABELED_EVENT": "UnlabeledEvent",
    "CONVERT_TO_DRAFT_EVENT": "ConvertToDraftEvent",
    "READY_FOR_REVIEW_EVENT": "ReadyForReviewEvent",
    "RENAMED_TITLE_EVENT": "RenamedTitleEvent",
    "HEAD_REF_FORCE_PUSHED_EVENT": "HeadRefForcePushedEvent",
}


def refusing(error):
    def resolve(*_, **__):
        raise error

    return resolve


def actor(login):
    kind = "Bot" if login.endswith("[bot]") else "User"
    return {"__typename": kind, "id": f"U_{login}", "login": login.removesuffix("[bot]"), "name": login}


def progress(conclusion):
    return {"status": "COMPLETED" if conclusion else "IN_PROGRESS", "conclusion": conclusion and conclusion.upper()}


class Graph:
    def __init__(self, github, token):
        self.github, self.token = github, token
        self.url = f"{github.url}/{github.slug}"

    def root(self):
        mutations = {
            "createPullRequest": self.create_pull,
            "markPullRequestReadyForReview": self.mark_ready,
            "convertPullRequestToDraft": lambda input: self.pull_of(input).to_draft(self.token.login),
            "enqueuePullRequest": self.enqueue,
            "dequeuePullRequest": lambda input: setattr(self.pull_of(input), "enqueued", False),
        }
        return {
            "viewer": {**actor(self.token.login), "login": self.token.login},
            "repository": self.repository,
            "node": lambda _, id: self.pull(self.pull_of({"id": id})),
            "removeLabelsFromLabelable": self.remove_labels,
            **{name: self.mutation(change) for name, change in mutations.items()},
        }

    def mutation(self, change):
        def resolve(_info, input):
            self.token.require("pull_requests=write")
            pr = change(input) or self.pull_of(input)
            return {"clientMutationId": None, "pullRequest": self.pull(pr)}

        return resolve

    def remove_labels(self, _info, input):
        self.token.require("issues=write")
        issue = found(self.github.items.get(int(input["labelableId"].removeprefix("I_"))))
        names = {f"LA_{name}": name for name in self.github.labels}
        for name in [found(names.get(handle)) for handle in input["labelIds"]]:
            if name in issue.labels:
                issue.unlabel(name, self.token.login)
        return {"clientMutationId": None}

    def pull_of(self, input):
        return self.github.pull((input.get("pullRequestId") or input["id"]).removeprefix("PR_"))

    def create_pull(self, input):
        names = (input["headRefName"], input["baseRefName"])
        return Pull(self.github, input["title"], input.get("body", ""), self.token.login, *names, input.get("draft"))

    def mark_ready(self, input):
        if (pr := self.pull_of(input)).draft:
            pr.ready(self.token.login)

    def enqueue(self, input):
        pr = self.pull_of(input)
        pr.require_mergeable(input["expectedHeadOid"])
        pr.enqueued = True

    def repository(self, _info, owner, name, **_):
        github, role = self.github, self.github.people.get(self.token.login)
        if f"{owner}/{name}".lower() != github.slug:
            raise ApiError(404, f"Could not resolve to a Repository with the name '{owner}/{name}'.")
        return {
            "id": "R_1",
            "databaseId": 1,
            "name": name,
            "owner": actor(owner),
            "nameWithOwner": github.slug,
            "hasIssuesEnabled": True,
            **self.switches(),
            "hasWikiEnabled": False,
            "isPrivate": False,
            "url": self.url,
            "sshUrl": self.url,
            "viewerPermission": role and role.upper(),
            "defaultBranchRef": {"name": "main"} if github.main else None,
            "labels": connection(lambda query="", **_: [{"name": name} for name in github.labels if query in name]),
            "ref": self.ref,
            "pullRequests": connection(self.pulls, self.pull),
            "pullRequest": lambda _, number: self.pull(github.pull(number)),
            "issues": connection(self.issues, self.issue),
            "issue": self.one_issue,
        }

    def switches(self):
        names = {"squash": "squashMergeAllowed", "merge": "mergeCommitAllowed", "rebase": "rebaseMergeAllowed"}
        return {name: method in self.github.protection.methods for method, name in names.items()}

    def pulls(self, states=None, headRefName=None, orderBy=None, **_):
        wanted = [pr for pr in self.github.pulls if headRefName in (None, pr.branch)]
        if orderBy == {"field": "UPDATED_AT", "direction": "DESC"}:
            wanted.sort(key=lambda pr: (pr.updated_at, pr.update_order), reverse=True)
        return [pr for pr in wanted if not states or pr.state.upper() in states]

    def issues(self, labels=None, states=("OPEN",), **_):
        issues = [item for item in self.github.items.values() if type(item) is Issue and item.state.upper() in states]
        return [issue for issue in issues if labels is None or set(labels) & set(issue.labels)]

    def one_issue(self, _info, number):
        item = self.github.items.get(number)
        return self.issue(found(item if type(item) is Issue else None, f"Could not resolve to an Issue with {number}."))

    def ref(self, _info, qualifiedName):
        tip, rules = self.github.bare.tip(qualifiedName.removeprefix("refs/heads/")), self.github.protection
        contexts = [{"context": name} for name in rules.ruleset_checks]
        of_checks = {"requiredStatusChecks": contexts, "strictRequiredStatusChecksPolicy": rules.up_to_date}
        of_pulls = {
            "requiredApprovingReviewCount": rules.approvals,
            "allowedMergeMethods": [it.upper() for it in rules.ruleset_methods],
        }
        ruleset = [
            {
                "type": "REQUIRED_STATUS_CHECKS",
                "parameters": {"__typename": "RequiredStatusChecksParameters", **of_checks},
            },
            {"type": "PULL_REQUEST", "parameters": {"__typename": "PullRequestParameters", **of_pulls}},
            {
                "type": "REQUIRED_LINEAR_HISTORY" if rules.linear_history == "ruleset" else "DELETION",
                "parameters": None,
            },
        ]
        upgrade = refusing(
            ApiError(403, "Upgrade to GitHub Pro or make this repository public to enable this feature.")
        )
        classic = {"requiredStatusCheckContexts": list(rules.checks), "requiredApprovingReviewCount": None}
        classic["requiresLinearHistory"] = rules.linear_history == "classic"
        return tip and {
            "repository": self.switches(),
            "refUpdateRule": classic if rules.checks or rules.linear_history == "classic" else None,
            "rules": upgrade if rules.free_plan else connection(ruleset),
            "target": self.commit(tip),
        }

    def item(self, item):
        def events(itemTypes, **_):
            return [event for event in item.events if event.kind in map(_EVENT_TYPES.get, itemTypes)]

        return {
            "number": item.number,
            "title": item.title,
            "body": item.body,
            "state": item.state.upper(),
            "createdAt": stamp(item.created_at),
            "updatedAt": stamp(item.updated_at),
            "author": actor(item.author),
            "closed": item.state != "open",
            "labels": connection(item.labels, lambda name: {"id": f"LA_{name}", "name": name, "color": "ededed"}),
            "assignees": connection(item.assignees, actor),
            "timelineItems": connection(events, self.event),
        }

    def event(self, event):
        common = {"__typename": event.kind, "createdAt": stamp(event.at), "actor": actor(event.by)}
        return {**common, "label": {"name": event.label}}

    def issue(self, issue):
        closers = [pr for pr in self.github.pulls if pr.state != "closed" and issue in self.github.closed_by(pr)]
        return {
            **self.item(issue),
            "__typename": "Issue",
            "id": f"I_{issue.number}",
            "repository": {"nameWithOwner": issue.slug},
            "url": f"{self.url}/issues/{issue.number}",
            "stateReason": issue.state_reason and issue.state_reason.upper(),
            "lastEditedAt": stamp(issue.edits[0].at) if issue.edits else None,
            "closedByPullRequestsReferences": connection(lambda **_: closers, self.item),
            "comments": connection(issue.comments, self.note),
            "blockedBy": connection(issue.blocked_by, self.blocker),
            "userContentEdits": connection(issue.edits, lambda it: {"editedAt": stamp(it.at), "editor": actor(it.by)}),
        }

    def blocker(self, issue):
        if issue.slug.startswith("private/"):
            return self.token.refusal("issues=read")
        return {"number": issue.number, "repository": {"nameWithOwner": issue.slug}}

    def commits_of(self, pr):
        """The last one is asked for on every reading, and needs no process to find."""

        def resolve(info, first=None, **arguments):
            listed = (
                self.github.bare.git("rev-list", "--reverse", f"{pr.base}..{pr.head}").split() if first else [pr.head]
            )
            return connection(listed, lambda sha: {"commit": self.commit(sha)})(info, first, **arguments)

        return resolve

    def pull(self, pr):
        def reviews(writersOnly=False):
            return [note for note in pr.reviews.values() if self.github.may_write(note.by) or not writersOnly]

        known = pr.state == "open" and not pr.unknown_reads
        pr.unknown_reads = max(0, pr.unknown_reads - 1)
        node = {
            **self.item(pr),
            "__typename": "PullRequest",
            "id": f"PR_{pr.number}",
            "url": f"{self.url}/pull/{pr.number}",
            "isDraft": bool(pr.draft),
            "isCrossRepository": pr.fork,
            "headRepositoryOwner": actor("acme"),
            "baseRefName": pr.base,
            "headRefName": pr.branch,
            "headRefOid": pr.head,
            "reviewDecision": None,
            "mergedAt": stamp(pr.closed_at) if pr.merged else None,
            "mergeCommit": pr.merge_commit and {"oid": pr.merge_commit},
            "mergeable": ("MERGEABLE" if pr.merged_tree else "CONFLICTING") if known else "UNKNOWN",
            "mergeStateStatus": self.merge_state(pr) if known else "UNKNOWN",
            "isMergeQueueEnabled": self.github.protection.merge_queue,
            "isInMergeQueue": pr.enqueued,
            "latestOpinionatedReviews": connection(reviews, self.note),
            "closingIssuesReferences": connection(
                lambda **_: self.github.closed_by(pr) * (pr.base == "main"), self.issue
            ),
            "comments": connection(pr.comments, self.note),
            "reviewThreads": connection(pr.threads, self.thread),
            "commits": self.commits_of(pr),
        }
        if pr.broken_field:
            failure = refusing(ApiError(500, "Something went wrong while executing your query."))
            commit = {**self.commit(pr.head), pr.broken_field: failure}
            node |= (
                {pr.broken_field: failure} if pr.broken_field in node else {"commits": connection([{"commit": commit}])}
            )
        return node

    def merge_state(self, pr):
        rules = self.github.protection
        if not pr.merged_tree:
            return "DIRTY"
        if pr.is_behind:
            return "BEHIND"
        reported = {report.name: report.state for report in self.github.reports_on[pr.head]}
        return "BLOCKED" if rules.blocked else "UNSTABLE" if set(reported.values()) - {"success"} else "CLEAN"

    def note(self, note):
        identity = {"fullDatabaseId": str(note.id), "author": actor(note.by)}
        return {**identity, "state": note.state, "body": note.body, "createdAt": stamp(note.at)}

    def thread(self, thread):
        note, path, line, resolved = thread
        return {"isResolved": resolved, "path": path, "line": line, "comments": connection([note], self.note)}

    def commit(self, sha):
        runs, reports = self.github.runs_on[sha], self.github.reports_on[sha]
        # Superseded runs stay, dispatched ones never show, and some App always leaves a suite queued.
        jobs = [self.job(run, job) for run in runs if run.event != "workflow_dispatch" for job in run.latest_jobs]
        statuses = {report.name.lower(): self.status(report) for report in reports if report.is_status}
        check_runs = jobs + [self.app_check(report) for report in reports if not report.is_status]
        suites = [self.suite(run) for run in runs]
        if since := [run.created_at for run in runs] + [report.at for report in reports]:
            idle = {"databaseId": 7, "status": "QUEUED", "conclusion": None, "branch": None, "workflowRun": None}
            suites.append({**idle, "createdAt": stamp(min(since))})
        if self.token.fine_grained:
            check_runs = [self.token.refusal("checks=read")] * len(check_runs)
        contexts = [*check_runs, *statuses.values()]
        return {
            "__typename": "Commit",
            "oid": sha,
            "message": lambda _: self.github.bare.described(sha)[2],
            "author": lambda _: self.git_actor(*self.github.bare.described(sha)[:2]),
            "file": lambda _, path: self.file(sha, path),
            "parents": connection(lambda: self.github.bare.parents(sha), self.commit),
            "checkSuites": connection(suites),
            "statusCheckRollup": {"contexts": connection(contexts)} if contexts else None,
        }

    def file(self, sha, path):
        self.token.require("contents=read")
        return {"oid": found(self.github.bare.object_at(sha, path), f"Could not resolve file for path '{path}'.")}

    def git_actor(self, name, email):
        login = email.partition("@")[0]
        is_known = login in self.github.people or login.endswith("[bot]")
        return {"name": name, "email": email, "user": {"login": login} if is_known else None}

    def suite(self, run):
        path = f"/{self.github.slug}/actions/workflows/{run.workflow}"
        workflow_run = {
            "databaseId": run.id,
            "runAttempt": run.attempt,
            "event": run.event,
            "createdAt": stamp(run.created_at),
            "url": f"{self.url}/actions/runs/{run.id}",
            "workflow": {"databaseId": 11, "name": run.name, "resourcePath": path},
        }
        identity = {"databaseId": run.suite_id, "createdAt": stamp(run.created_at), "branch": {"name": run.branch}}
        return {**identity, **progress(run.conclusion), "workflowRun": workflow_run}

    def job(self, run, job):
        return {
            "__typename": "CheckRun",
            "databaseId": job.id,
            "name": job.name,
            "title": None,
            "isRequired": False,
            "startedAt": stamp(job.started_at),
            "completedAt": stamp(job.completed_at),
            **progress(job.conclusion),
            "detailsUrl": f"{self.url}/actions/runs/{run.id}/job/{job.id}",
            "checkSuite": lambda _: self.suite(run),
        }

    def app_check(self, report):
        return {
            "__typename": "CheckRun",
            "databaseId": report.id,
            "name": report.name,
            "title": "Reported by an App",
            **progress(None if report.state == "pending" else report.state),
            "startedAt": stamp(report.at),
            "completedAt": None,
            "detailsUrl": None,
            "checkSuite": {"databaseId": 7},
        }

    def status(self, report):
        return {
            "__typename": "StatusContext",
            "context": report.name,
            "state": report.state.upper(),
            "createdAt": stamp(report.at),
            "targetUrl": None,
            "description": report.description,
            "isRequired": False,
        }
