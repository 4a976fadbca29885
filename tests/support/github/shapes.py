"""REST bodies in GitHub's shape, so that ETags change when GitHub's would. `make test-real` validates them."""

import time
import zlib

from tests.support.github.pulls import Pull

_USER_LINKS = "followers following gists starred subscriptions organizations repos events received_events avatar html"
_REPOSITORY_LINKS = """archive assignees blobs branches collaborators comments commits compare contents contributors
deployments downloads events forks git_commits git_refs git_tags hooks html issue_comment issue_events issues keys
labels languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags
teams trees"""


def stamp(instant):
    return None if instant is None else time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(instant))


def links(url, names):
    return {"url": url, **{f"{name}_url": f"{url}/{name}" for name in names.split()}}


def identity(number):
    return {"id": number, "node_id": f"N_{number}"}


def progress(conclusion):
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}


class Shapes:
    def __init__(self, github):
        self.github = github
        self.api = f"{github.url}/repos/{github.slug}"
        self.web = f"{github.url}/{github.slug}"

    def user(self, login):
        number = zlib.crc32(login.encode())
        kind = {"type": "Bot" if login.endswith("[bot]") else "User", "site_admin": False, "gravatar_id": ""}
        return {"login": login, **identity(number), **kind, **links(f"{self.github.url}/user/{number}", _USER_LINKS)}

    def short_repository(self, number=1):
        names = {"name": "widgets", "full_name": self.github.slug, "owner": self.user("acme"), "description": None}
        return {
            **identity(number),
            **names,
            "private": False,
            "fork": number != 1,
            **links(self.api, _REPOSITORY_LINKS),
        }

    def repository(self, number=1):
        counts = ("forks", "forks_count", "size", "stargazers_count", "watchers", "watchers_count")
        flags = ("has_downloads", "has_issues", "has_projects", "has_wiki", "has_pages", "archived", "disabled")
        still_open = sum(item.state == "open" for item in self.github.items.values())
        return {
            **self.short_repository(number),
            **dict.fromkeys(counts, 0),
            **dict.fromkeys(flags, False),
            **dict.fromkeys(("homepage", "language", "license", "mirror_url"), None),
            **dict.fromkeys(("clone_url", "git_url", "ssh_url", "svn_url"), f"{self.web}.git"),
            **dict.fromkeys(("created_at", "updated_at", "pushed_at"), stamp(self.github.pushed_at)),
            "default_branch": "main",
            "open_issues": still_open,
            "open_issues_count": still_open,
        }

    def label(self, name):
        look = {"name": name, "color": self.github.labels[name], "default": False, "description": ""}
        return {
            **identity(zlib.crc32(name.encode())),
            **look,
            "archived_at": None,
            "archived_by": None,
            "url": f"{self.api}/labels/1",
        }

    def _item(self, item):
        return {
            **identity(item.number),
            "number": item.number,
            "title": item.title,
            "body": item.body or None,
            "user": self.user(item.author),
            "state": "open" if item.state == "open" else "closed",
            "locked": False,
            "author_association": "NONE",
            "created_at": stamp(item.created_at),
            "updated_at": stamp(item.updated_at),
            "milestone": None,
            "closed_at": stamp(item.closed_at),
            "assignee": None,
            "assignees": list(map(self.user, item.assignees)),
            "labels": list(map(self.label, item.labels)),
        }

    def issue(self, item):
        urls = links(f"{self.api}/issues/{item.number}", "repository labels comments events html")
        body = {**self._item(item), **urls, "comments": len(item.comments), "state_reason": item.state_reason}
        if isinstance(item, Pull):
            urls = links(f"{self.api}/pulls/{item.number}", "diff html patch")
            body |= {"draft": item.draft, "pull_request": {**urls, "merged_at": self._merged_at(item)}}
        return body

    def _merged_at(self, pr):
        return stamp(pr.closed_at) if pr.merged else None

    def pull(self, pr):
        url = f"{self.api}/pulls/{pr.number}"
        related = ("comments", "commits", "statuses", "html", "issue", "review_comments", "review_comment")
        return {
            **self._item(pr),
            **links(url, " ".join([*related, "diff", "patch"])),
            "_links": {name: {"href": url} for name in (*related, "self")},
            "head": self._branch(pr.branch, pr.head, 2 if pr.fork else 1),
            "base": self._branch(pr.base, self.github.bare.tip(pr.base), 1),
            "draft": pr.draft,
            "merged_at": self._merged_at(pr),
            "merge_commit_sha": pr.merge_commit,
            "auto_merge": None,
            "merged": pr.merged,
            "merged_by": None,
            "maintainer_can_modify": False,
            "mergeable": None,
            "mergeable_state": "unknown",
            "comments": len(pr.comments),
            "review_comments": 0,
            **dict.fromkeys(("commits", "additions", "deletions", "changed_files"), 1),
        }

    def _branch(self, name, sha, repository):
        owner = self.user("acme")
        return {"label": f"acme:{name}", "ref": name, "sha": sha, "user": owner, "repo": self.repository(repository)}

    def comment(self, note):
        return {
            **identity(note.id),
            **links(f"{self.api}/issues/comments/{note.id}", "html"),
            "issue_url": f"{self.api}/issues/{next(n for n, it in self.github.items.items() if note in it.comments)}",
            "body": note.body,
            "user": self.user(note.by),
            "author_association": "NONE",
            **dict.fromkeys(("created_at", "updated_at"), stamp(note.at)),
        }

    def workflow(self, run):
        number = zlib.crc32(run.workflow.encode())
        return {
            **identity(number),
            **links(f"{self.api}/actions/workflows/{number}", "html badge"),
            "name": run.name,
            "path": run.path,
            "state": "disabled_manually" if run.workflow in self.github.disabled_workflows else "active",
            **dict.fromkeys(("created_at", "updated_at"), stamp(0)),
        }

    def run(self, run):
        return {
            **identity(run.id),
            **links(f"{self.api}/actions/runs/{run.id}", "jobs logs check_suite artifacts cancel rerun workflow"),
            "name": run.run_name or run.name,
            "display_title": run.run_name or run.name,
            "path": run.path,
            "head_branch": run.branch,
            "head_sha": run.sha,
            "event": run.event,
            **progress(run.conclusion),
            "run_number": run.id % 10**6,
            "run_attempt": run.attempt,
            "check_suite_id": run.suite_id,
            "workflow_id": zlib.crc32(run.workflow.encode()),
            "pull_requests": [],
            "head_commit": None,
            "created_at": stamp(run.created_at),
            "updated_at": stamp(run.updated_at),
            "run_started_at": stamp(run.started_at),
            "html_url": f"{self.web}/actions/runs/{run.id}",
            **dict.fromkeys(("repository", "head_repository"), self.short_repository()),
        }

    def job(self, run, job):
        results = {"Run": job.conclusion} if job.steps is None else job.steps
        steps = [{"name": name, "number": n, **progress(it)} for n, (name, it) in enumerate(results.items(), 1)]
        return {
            **identity(job.id),
            **links(f"{self.api}/actions/jobs/{job.id}", "run"),
            "name": job.name,
            "run_id": run.id,
            "run_attempt": job.attempt,
            **progress(job.conclusion),
            "head_sha": run.sha,
            "head_branch": run.branch,
            "workflow_name": run.name,
            "steps": steps,
            "labels": [],
            "created_at": stamp(job.created_at),
            "started_at": stamp(job.started_at),
            "completed_at": stamp(job.completed_at),
            "check_run_url": f"{self.api}/check-runs/{job.id}",
            **dict.fromkeys(("runner_id", "runner_name", "runner_group_id", "runner_group_name"), None),
            "html_url": f"{self.web}/actions/runs/{run.id}/job/{job.id}",
        }

    def check_run(self, number, name, sha, conclusion, suite, url=None):
        output = {**dict.fromkeys(("title", "summary", "text")), "annotations_count": 0, "annotations_url": self.api}
        return {
            **identity(number),
            **links(f"{self.api}/check-runs/{number}", "html"),
            "name": name,
            "head_sha": sha,
            **progress(conclusion),
            "check_suite": {"id": suite},
            "output": output,
            **dict.fromkeys(("external_id", "started_at", "completed_at", "app")),
            "details_url": url,
            "pull_requests": [],
        }

    def status(self, report):
        return {
            **identity(report.id),
            **links(f"{self.api}/statuses/{report.sha}", "avatar"),
            "context": report.name,
            "state": report.state,
            "description": report.description,
            "target_url": None,
            "creator": self.user("service"),
            **dict.fromkeys(("created_at", "updated_at"), stamp(report.at)),
        }

    def entry(self, folder, line):
        """Of a folder's listing, from a line of `git ls-tree --long`."""
        _, kind, sha, size, name = line.split(maxsplit=4)
        urls = links(f"{self.api}/contents/{folder}/{name}", "git html download")
        about = {"type": "file" if kind == "blob" else "dir", "size": int(size.strip("-") or 0), "sha": sha}
        return {
            **about,
            **urls,
            "name": name,
            "path": f"{folder}/{name}",
            "_links": dict.fromkeys(("git", "html", "self"), self.api),
        }

    def installation(self, app):
        return {
            **dict.fromkeys(("id", "app_id", "target_id"), 5),
            **dict.fromkeys(("access_tokens_url", "html_url", "repositories_url"), self.api),
            **dict.fromkeys(("single_file_name", "suspended_by", "suspended_at"), None),
            **dict.fromkeys(("created_at", "updated_at"), stamp(0)),
            "app_slug": app.slug,
            "target_type": "Organization",
            "repository_selection": "selected",
            "events": [],
            "account": None,
            "permissions": app.permissions,
        }

    def annotation(self, message):
        place = {"path": ".github", "start_line": 1, "end_line": 1, "start_column": None, "end_column": None}
        rest = {"title": None, "raw_details": None, "blob_href": self.web}
        return {**place, **rest, "annotation_level": "failure", "message": message}

    def commit(self, sha, parents=(), signed_for=None):
        signature = {"verified": bool(signed_for), "reason": "valid" if signed_for else "unsigned"}
        signature |= dict.fromkeys(("payload", "signature", "verified_at"))
        url = f"{self.api}/commits/{sha}"
        inner = {"url": url, "author": None, "committer": None, "message": "", "comment_count": 0}
        return {
            "sha": sha,
            "node_id": sha,
            **links(url, "html comments"),
            "commit": {**inner, "tree": {"sha": sha, "url": url}, "verification": signature},
            "author": self.user(signed_for or "writer"),
            "committer": self.user("web-flow" if signed_for else "writer"),
            "parents": [{"sha": parent, "url": url} for parent in parents],
        }
