"""One repository on the stand-in: its people, settings and history."""

import re
import threading
from collections import defaultdict
from dataclasses import dataclass
from itertools import count

from tests.support.github.bare import Bare
from tests.support.github.ci import Report, Run
from tests.support.github.errors import found
from tests.support.github.pulls import Issue, Pull

DRAFT_AWARE = "on: pull_request\njobs:\n  test:\n    if: github.event.pull_request.draft == false\n"


@dataclass
class Protection:
    checks: tuple[str, ...] = ()  # classic
    ruleset_checks: tuple[str, ...] = ()
    approvals: int = 0  # in a ruleset, so `reviewDecision` stays empty
    up_to_date: bool = False
    methods: tuple[str, ...] = ("squash", "merge", "rebase")  # the repository's own switches
    ruleset_methods: tuple[str, ...] = ("squash", "merge", "rebase")
    linear_history: str | None = None  # "classic" or "ruleset"
    merge_queue: bool = False
    blocked: bool = False
    free_plan: bool = False  # rules cannot be read, and drafts cannot be opened

    def allows(self, method):
        is_linear = method != "merge" or not self.linear_history
        return method in self.methods and method in self.ruleset_methods and is_linear


class World:
    slug = "acme/widgets"

    def __init__(self, folder, clock):
        self.clock = clock
        self.lock = threading.RLock()
        self.bare = Bare(folder / f"{self.slug}.git")
        self.new_id = count(2**33).__next__  # real ids do not fit 32 bits
        self.people = {"owner": "admin", "bot": "write", "writer": "write", "triager": "triage", "stranger": "read"}
        self.protection = Protection()
        self.workflow = None
        self.disabled_workflows = set()
        self.elsewhere = {}  # issues and pull requests of other repositories, by `owner/repo#1`
        self.mergeability_lag = 0  # how many reads of each pull request answer UNKNOWN after main moves
        self.items, self.labels, self.runs, self.signed_for = {}, {}, {}, {}
        self.runs_on, self.reports_on = defaultdict(list), defaultdict(list)
        self.main = self.pushed_at = None
        self.on_merge = self.on_rerun = lambda _: None  # told of each pull request and run, just before

    def now(self):
        return float(int(self.clock.now()))  # GitHub's times are whole seconds

    @property
    def pulls(self):
        return [item for item in self.items.values() if isinstance(item, Pull)]

    @property
    def open_pulls(self):
        return [pr for pr in self.pulls if pr.state == "open"]

    def pull(self, number):
        item = self.items.get(int(number))
        return found(item if isinstance(item, Pull) else None, f"Could not resolve to a PullRequest with {number}.")

    def may_write(self, login):
        return self.people.get(login) in ("admin", "maintain", "write")

    def closed_by(self, pr):
        """In a body, code and comments do not count."""
        return self.closed_by_message(re.sub(r"(?s)<!--.*?-->|```.*?```|`.*?`", "", pr.body))

    def closed_by_message(self, text):
        here = rf"(?:(?:{self.slug})?#|https://\S+/{self.slug}/issues/)"
        numbers = map(int, re.findall(rf"(?i)\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?):?\s+{here}(\d+)", text))
        return [self.items[number] for number in numbers if type(self.items.get(number)) is Issue]

    def use(self, workflow):
        """From now on this CI runs by itself, and main has its file."""
        self.workflow = workflow
        self.push_main({".github/workflows/ci.yml": workflow.text})
        self.finish_runs()

    def finish_runs(self):
        with self.lock:
            for run in [run for run in self.runs.values() if run.automatic and run.conclusion is None]:
                run.finish([job.name for job in run.latest_jobs if job.conclusion is None])

    def open_elsewhere(self, reference):
        """An issue of another repository."""
        issue = self.elsewhere[reference] = Issue(self, "Elsewhere", "", "owner")
        del self.items[issue.number]
        issue.slug, number = reference.split("#")
        issue.number = int(number)
        return issue

    def notice_pushes(self):
        """Takes in what git has done to the bare repository."""
        for pr in self.open_pulls:
            pr.notice_push()
        if (tip := self.bare.tip("main")) != self.main:
            self.main, self.pushed_at = tip, self.now()
            for pr in self.open_pulls:
                pr.unknown_reads = self.mergeability_lag
            if self.workflow:
                self.run_on_main({}).execute(self.workflow)

    def push_main(self, files=None, checks=None):
        with self.lock:
            files = files or {f"main-{self.new_id()}.txt": "news\n"}
            self.bare.move("main", self.bare.commit_files(self.bare.tip("main"), files, "Change main"))
            self.notice_pushes()
            return self.run_on_main(checks) if checks else None

    def run_on_main(self, results, workflow="ci.yml", event="push"):
        with self.lock:
            return Run(self, self.bare.tip("main"), "main", workflow, event).report(results)

    def status(self, sha, name, state, as_check_run=False, description="Reported"):
        self.reports_on[sha].append(Report(self.new_id(), sha, name, state, self.now(), not as_check_run, description))

    def open_issue(self, title="Do something", body="", labels=(), by="owner"):
        with self.lock:
            issue = Issue(self, title, body, by)
            issue.label(*labels)
            return issue

    def open_pr(self, files=None, *, checks=None, labels=("shepherd:merge",), by="writer", **details):
        """`details` are `title`, `body`, `branch`, `base`, `draft`, `fork` and its commit's `message`."""
        with self.lock:
            number = len(self.items) + 1
            usual = {"title": f"Change {number}", "body": "", "branch": f"topic-{number}", "base": "main"}
            details = {**usual, "draft": False, **details}
            files = files or {f"file-{number}.txt": "new\n"}
            head = self.bare.commit_files(
                self.bare.tip(details["base"]), files, details.pop("message", "Work [skip ci]"), by
            )
            self.bare.move(f"forks/{by}/{details['branch']}" if details.get("fork") else details["branch"], head)
            pr = Pull(self, by=by, **details)
            if checks:
                pr.run_checks(checks)
            pr.label(*labels)
            return pr

    def show(self, name, revision="main"):
        return self.bare.git("show", f"{revision}:{name}")

    def subjects(self, revision="main"):
        return self.bare.git("log", "--format=%s", revision).splitlines()
