"""The REST routes, each under the path that GitHub's OpenAPI description gives it."""

import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlencode

from tests.support.github.ci import Run
from tests.support.github.errors import ApiError, found
from tests.support.github.pulls import Issue, Pull
from tests.support.github.shapes import Shapes, identity, links, stamp

ROUTES = []
BODY_LIMIT = 65_536


@dataclass
class Reply:
    status: int
    body: object = None  # bytes as they are; anything else as JSON
    headers: dict = field(default_factory=dict)


def route(method, template, permission):
    def register(handler):
        pattern = re.sub(r"\{(\w+)\}", lambda it: "(.+)" if it[1] in ("path", "basehead") else "([^/]+)", template)
        ROUTES.append((method, template, re.compile(pattern.replace("ref/([^/]+)", "ref/(.+)")), permission, handler))
        return handler

    return register


class Rest:
    def __init__(self, github, token, request):
        self.github, self.token, self.request = github, token, request
        self.query, self.shapes = request.query, Shapes(github)
        self.template = None

    def answer(self):
        if item := self.github.elsewhere.get(re.sub(r"^/repos/(.+)/issues/", r"\1#", self.request.path)):
            self.template = "/repos/{owner}/{repo}/issues/{issue_number}"
            return Reply(200, self.shapes.issue(found(None if item.slug.startswith("private/") else item)))
        inside = re.fullmatch(rf"(?i)/(?:repos/{self.github.slug}|repositories/1)/(.+)", self.request.path)
        for method, template, pattern, permission, handler in ROUTES if inside else ():
            if method == self.request.method and (match := pattern.fullmatch(inside[1])):
                self.token.require(permission)
                if len(self.request.json.get("body") or "") > BODY_LIMIT:
                    raise ApiError(422, "Body is too long (maximum is 65536 characters)")
                self.inside, self.template = inside[1], f"/repos/{{owner}}/{{repo}}/{template}"
                reply = handler(self, *map(unquote, match.groups()), **self.request.json)
                return reply if isinstance(reply, Reply) else Reply(200, reply)
        raise ApiError(404, "Not Found")

    def paged(self, items, shape, key=None, cap=None):
        size, page = min(int(self.query.get("per_page", 30)), 100), int(self.query.get("page", 1))
        shown = [shape(item) for item in items[:cap][(page - 1) * size : page * size]]
        following = f"{self.github.url}/repositories/1/{self.inside}?{urlencode({**self.query, 'page': page + 1})}"
        headers = {"Link": f'<{following}>; rel="next"'} if page * size < len(items[:cap]) else {}
        return Reply(200, {"total_count": len(items), key: shown} if key else shown, headers)

    def newest_first(self, items):
        order = "update_order" if self.query.get("sort") == "updated" else "number"
        return sorted(items, key=lambda item: -getattr(item, order))

    def item(self, number):
        return found(self.github.items.get(int(number)))

    def run(self, run_id):
        return found(self.github.runs.get(int(run_id)))

    def job(self, job_id):
        runs = self.github.runs.values()
        return found(next(((run, job) for run in runs for job in run.jobs if job.id == int(job_id)), None))

    @route("GET", "issues", "issues=read")
    def list_issues(self):
        items = [
            item for item in self.github.items.values() if self.query.get("state") == "all" or item.state == "open"
        ]
        return self.paged(self.newest_first(items), self.shapes.issue)

    @route("POST", "issues", "issues=write")
    def create_issue(self, title, body="", labels=()):
        issue = Issue(self.github, title, body, self.token.login)
        issue.label(*labels if self.github.may_write(self.token.login) else (), by=self.token.login)
        return Reply(201, self.shapes.issue(issue))

    @route("GET", "issues/comments", "issues=read")
    def list_all_comments(self):
        notes = sorted((note for item in self.github.items.values() for note in item.comments), key=lambda it: it.id)
        return self.paged(
            [note for note in notes if stamp(note.at) >= self.query.get("since", "")], self.shapes.comment
        )

    @route("GET", "issues/{issue_number}", "issues=read")
    def get_issue(self, number):
        return self.shapes.issue(self.item(number))

    @route("PATCH", "issues/{issue_number}", "issues=write")
    def change_issue(self, number, state=None, title=None, body=None):
        self.item(number).edit(title, body, self.token.login)
        if state:
            self.item(number).close() if state == "closed" else self.item(number).reopen()
        return self.get_issue(number)

    @route("POST", "labels", "pull_requests=write")
    def create_label(self, name, color, description):
        if name in self.github.labels:
            raise ApiError(422, "Validation Failed")
        self.github.labels[name] = color
        return Reply(201, self.shapes.label(name))

    @route("POST", "issues/{issue_number}/labels", "pull_requests=write")
    def add_labels(self, number, labels):
        self.item(number).label(*labels, by=self.token.login)
        return list(map(self.shapes.label, self.item(number).labels))

    @route("DELETE", "issues/{issue_number}/labels/{name}", "pull_requests=write")
    def remove_label(self, number, name):
        item = self.item(number)
        item.unlabel(found(name if name in item.labels else None, "Label does not exist"), self.token.login)
        return list(map(self.shapes.label, item.labels))

    @route("GET", "issues/{issue_number}/comments", "issues=read")
    def list_comments(self, number):
        return self.paged(self.item(number).comments, self.shapes.comment)

    @route("POST", "issues/{issue_number}/comments", "pull_requests=write")
    def add_comment(self, number, body):
        return Reply(201, self.shapes.comment(self.item(number).comment(body, self.token.login)))

    @route("PATCH", "issues/comments/{comment_id}", "pull_requests=write")
    def edit_comment(self, comment_id, body):
        notes = {note.id: note for item in self.github.items.values() for note in item.comments}
        found(notes.get(int(comment_id))).body = body
        return self.shapes.comment(notes[int(comment_id)])

    @route("GET", "collaborators/{username}/permission", "metadata=read")
    def permission(self, login):
        role = found(self.github.people.get(login))
        coarse = {"maintain": "write", "triage": "read"}.get(role, role)
        return {"permission": coarse, "role_name": role, "user": {**self.shapes.user(login), "role_name": role}}

    @route("GET", "pulls", "pull_requests=read")
    def list_pulls(self):
        branch, state = self.query.get("head", "").partition(":")[2], self.query.get("state", "open")
        states = {"open": ("open",), "closed": ("closed", "merged")}.get(state, ("open", "closed", "merged"))
        pulls = [pr for pr in self.github.pulls if branch in ("", pr.branch) and pr.state in states]
        return self.paged(self.newest_first(pulls), self.shapes.pull)

    @route("POST", "pulls", "pull_requests=write")
    def create_pull(self, head, base, title, body="", draft=False):
        if draft and self.github.protection.free_plan:
            raise ApiError(422, "Draft pull requests are not supported in this repository.")
        if head == base or not self.github.bare.tip(head) or any(pr.ref == head for pr in self.github.open_pulls):
            raise ApiError(422, "Validation Failed")
        return Reply(201, self.shapes.pull(Pull(self.github, title, body, self.token.login, head, base, draft)))

    @route("GET", "pulls/{pull_number}", "pull_requests=read")
    def get_pull(self, number):
        pr = self.github.pull(number)
        if "diff" in self.request.headers.get("Accept", ""):
            return self.github.bare.run("diff", f"{pr.base}...{pr.head}").stdout
        return self.shapes.pull(pr)

    @route("PATCH", "pulls/{pull_number}", "pull_requests=write")
    def close_pull(self, number, state):
        self.github.pull(number).close()
        return self.get_pull(number)

    @route("PUT", "pulls/{pull_number}/merge", "contents=write")
    def merge(self, number, sha=None, merge_method="merge", commit_title=None, commit_message=None):
        pr = self.github.pull(number)
        pr.require_mergeable(sha)
        if self.github.protection.merge_queue:
            raise ApiError(405, "Changes must be made through the merge queue")
        pr.require_allowed(merge_method)
        if commit_message is None:
            commit_message = self.github.bare.git("log", "--format=%B", f"{pr.base}..{pr.head}")
        pr.merge(f"{commit_title or pr.title}\n\n{commit_message}", merge_method)
        return {"sha": pr.merge_commit, "merged": True, "message": "Pull Request successfully merged"}

    @route("PUT", "pulls/{pull_number}/update-branch", "pull_requests=write")
    def update_branch(self, number, expected_head_sha):
        self.github.pull(number).update_branch(expected_head_sha, self.token.login)
        return Reply(202, {"message": "Updating pull request branch.", "url": self.shapes.web})

    @route("GET", "git/ref/{ref}", "contents=read")
    def get_ref(self, ref):
        target = {"type": "commit", "sha": found(self.github.bare.tip(ref.removeprefix("heads/")))}
        return {
            "ref": f"refs/{ref}",
            **identity(1),
            "url": self.shapes.api,
            "object": {**target, "url": self.shapes.api},
        }

    @route("GET", "contents/{path}", "contents=read")
    def get_file(self, path):
        name = f"{self.query.get('ref', 'main')}:{path}"
        if (folder := self.github.bare.run("ls-tree", "--long", name)).returncode == 0:
            return [self.shapes.entry(path, line) for line in folder.stdout.decode().splitlines()]
        result = self.github.bare.run("show", name)
        return found(None if result.returncode else result.stdout)

    @route("GET", "commits/{ref}", "contents=read")
    def get_commit(self, sha):
        return self.shapes.commit(sha, self.github.bare.parents(sha), self.github.signed_for.get(sha))

    @route("GET", "compare/{basehead}", "contents=read")
    def compare(self, span):
        older, newer = self.github.bare.git("rev-parse", *span.split("...")).split()
        status = "identical" if older == newer else "ahead" if self.github.bare.holds(newer, older) else "diverged"
        return {
            **links(self.shapes.api, "html permalink diff patch"),
            **dict.fromkeys(("base_commit", "merge_base_commit"), self.shapes.commit(older)),
            "status": status,
            "ahead_by": 0,
            "behind_by": 0,
            "total_commits": 0,
            "commits": [],
        }

    @route("GET", "commits/{ref}/statuses", "statuses=read")
    def list_statuses(self, sha):
        return self.paged([it for it in self.github.reports_on[sha] if it.is_status][::-1], self.shapes.status)

    @route("POST", "statuses/{sha}", "statuses=write")
    def create_status(self, sha, state, context, description):
        if len(description) > 140 or any(ord(letter) > 0xFFFF for letter in description):
            raise ApiError(422, "Validation Failed")
        self.github.status(sha, context, state, description=description)
        return Reply(201, self.shapes.status(self.github.reports_on[sha][-1]))

    @route("GET", "commits/{ref}/check-runs", "checks=read")
    def list_check_runs(self, sha):
        rows = [
            (
                job.id,
                job.name,
                sha,
                job.conclusion,
                run.suite_id,
                f"{self.shapes.web}/actions/runs/{run.id}/job/{job.id}",
            )
            for run in self.github.runs_on[sha]
            for job in (run.jobs if self.query.get("filter") == "all" else run.latest_jobs)
        ]
        reports = [report for report in self.github.reports_on[sha] if not report.is_status]
        rows += [(it.id, it.name, sha, None if it.state == "pending" else it.state, 7) for it in reports]
        return self.paged(rows[::-1], lambda row: self.shapes.check_run(*row), "check_runs")

    @route("GET", "check-runs/{check_run_id}/annotations", "checks=read")
    def list_annotations(self, job_id):
        return self.paged(self.job(job_id)[1].annotations, self.shapes.annotation)

    @route("GET", "actions/workflows", "actions=read")
    def list_workflows(self):
        latest = {run.workflow: run for run in self.github.runs.values()}
        return self.paged(list(latest.values()), self.shapes.workflow, "workflows")

    @route("GET", "actions/runs", "actions=read")
    def list_runs(self):
        return self.list_workflow_runs(None)

    @route("GET", "actions/workflows/{workflow_id}/runs", "actions=read")
    def list_workflow_runs(self, workflow):
        first, _, last = self.query.get("created", "").partition("..")
        runs = [
            run
            for run in self.github.runs.values()
            if workflow in (None, run.workflow)
            and self.query.get("head_sha", run.sha) == run.sha
            and self.query.get("event", run.event) == run.event
            and (not first or first <= stamp(run.created_at) <= last)
        ]
        runs.sort(key=lambda run: (run.created_at, run.id), reverse=True)
        filtered = self.query.keys() & {"created", "head_sha", "event"}
        return self.paged(runs, self.shapes.run, "workflow_runs", cap=1000 if filtered else None)

    @route("POST", "actions/workflows/{workflow_id}/dispatches", "actions=write")
    def dispatch(self, workflow, ref):
        self.get_file(f".github/workflows/{workflow}")
        if not (tip := self.github.bare.tip(ref)):
            raise ApiError(422, f"No ref found for: {ref}")
        Run(self.github, tip, ref, workflow, "workflow_dispatch")
        return Reply(204)

    @route("GET", "actions/runs/{run_id}", "actions=read")
    def get_run(self, run_id):
        return self.shapes.run(self.run(run_id))

    @route("GET", "actions/runs/{run_id}/jobs", "actions=read")
    def list_jobs(self, run_id):
        run = self.run(run_id)
        jobs = run.jobs if self.query.get("filter") == "all" else run.latest_jobs
        return self.paged(jobs, lambda job: self.shapes.job(run, job), "jobs")

    @route("POST", "actions/runs/{run_id}/rerun-failed-jobs", "actions=write")
    def rerun_failed(self, run_id):
        self.run(run_id).rerun_failed()
        return Reply(201, {})

    @route("GET", "actions/jobs/{job_id}", "actions=read")
    def get_job(self, job_id):
        return self.shapes.job(*self.job(job_id))

    @route("GET", "actions/jobs/{job_id}/logs", "actions=read")
    def get_log(self, job_id):
        job = self.job(job_id)[1]
        if job.log is None:
            raise ApiError(410, "Server Error")
        at = stamp(job.started_at).replace("Z", ".1234567Z")
        self.github.stored_logs[f"/logs/{job.id}"] = "\ufeff" + "".join(f"{at} {it}\n" for it in job.log.splitlines())
        return Reply(302, None, {"Location": f"{self.github.storage_url}/logs/{job.id}"})
