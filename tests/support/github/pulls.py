"""Issues and pull requests, and what people do to them."""

from dataclasses import dataclass

from tests.support.github.ci import Run
from tests.support.github.errors import ApiError


@dataclass
class Event:
    kind: str  # as GraphQL names it
    by: str
    at: float
    label: str | None = None


@dataclass
class Note:
    """A comment, or a review."""

    id: int
    by: str
    body: str
    at: float
    state: str | None = None


class Issue:
    def __init__(self, github, title, body, by):
        self.github, self.title, self.body, self.author = github, title, body, by
        self.slug, self.number = github.slug, len(github.items) + 1
        self.blocked_by = []
        self.state = "open"
        self.labels, self.assignees, self.events, self.edits, self.comments = [], [], [], [], []
        self.created_at, self.closed_at = github.now(), None
        self.touch()
        github.items[self.number] = self

    def touch(self, event=None, by=None, label=None):
        self.updated_at, self.update_order = self.github.now(), self.github.new_id()
        if event:
            self.events.append(Event(event, by, self.updated_at, label))

    def label(self, *names, by="owner"):
        for name in names:
            self.github.labels.setdefault(name, "ededed")
            if name not in self.labels:
                self.touch("LabeledEvent", by, name)
                self.labels.append(name)
                self.relabelled()

    def unlabel(self, name, by="owner"):
        self.labels.remove(name)
        self.touch("UnlabeledEvent", by)
        self.relabelled()

    def relabelled(self):
        pass

    def comment(self, body, by="owner"):
        self.comments.append(Note(self.github.new_id(), by, body, self.github.now()))
        self.touch()
        return self.comments[-1]

    def edit(self, title=None, body=None, by="owner"):
        if title is not None:
            self.title = title
            self.touch("RenamedTitleEvent", by)
        if body is not None:
            self.body = body
            self.edits.insert(0, Event("edit", by, self.github.now()))
            self.touch()

    state_reason = None

    def close(self, reason="completed"):
        self.state, self.closed_at, self.state_reason = "closed", self.github.now(), reason
        self.touch()

    def reopen(self):
        self.state, self.closed_at = "open", None
        self.touch()


class Pull(Issue):
    def __init__(self, github, title, body, by, branch, base, draft, fork=False):
        self.branch, self.base, self.draft, self.fork = branch, base, draft, fork
        self.ref = f"forks/{by}/{branch}" if fork else branch
        self.head = github.bare.tip(self.ref)
        self.reviews, self.threads = {}, []
        self.merge_commit = None
        self.enqueued = False
        self.unknown_reads = 0  # for how many more reads its mergeability is unknown
        self.broken_field = None  # a GraphQL field that answers with an error
        super().__init__(github, title, body, by)
        self.trigger()

    @property
    def merged(self):
        return self.state == "merged"

    @property
    def merged_tree(self):
        return self.github.bare.merged(self.github.bare.tip(self.base), self.head)

    @property
    def run(self):
        """The newest on its head."""
        return self.github.runs_on[self.head][-1]

    def push(self, files=None, checks=None, message="More [skip ci]", by=None):
        with self.github.lock:
            files = files or {f"change-{self.github.new_id()}.txt": "more\n"}
            self.github.bare.move(self.ref, self.github.bare.commit_files(self.head, files, message, by or self.author))
            self.notice_push()
            return self.run_checks(checks) if checks else None

    def notice_push(self):
        tip = self.github.bare.tip(self.ref)
        if tip is None:
            self.close()
        elif tip != self.head:
            self.head, self.enqueued = tip, False
            self.touch()
            self.trigger()

    def trigger(self, ready=False):
        self.github.bare.move(f"{self.number}/head", self.head, under="refs/pull")
        workflow = self.github.workflow
        if workflow and (workflow.on_ready or not ready) and self.merged_tree:
            self.run_checks({}, tested=self.merged_tree).execute(workflow)

    def relabelled(self):
        workflow = self.github.workflow
        if workflow and workflow.on_labels == "run":
            self.trigger()
        elif workflow and workflow.on_labels == "skip":
            self.run_checks(dict.fromkeys(workflow.jobs, "skipped"))

    def run_checks(self, results, workflow="ci.yml", **details):
        """A new run on its head."""
        with self.github.lock:
            return Run(self.github, self.head, self.branch, workflow, draft=self.draft, **details).report(results)

    def status(self, name, state, **options):
        self.github.status(self.head, name, state, **options)

    def ready(self, by="owner"):
        self.draft = False
        self.touch("ReadyForReviewEvent", by)
        self.trigger(ready=True)

    def to_draft(self, by="owner"):
        self.draft = True
        self.touch("ConvertToDraftEvent", by)

    def review(self, state, body="", by="owner"):
        if by == self.author and state == "APPROVED":
            raise ApiError(422, "Can not approve your own pull request")
        self.reviews[by] = Note(self.github.new_id(), by, body, self.github.now(), state)
        self.touch()

    def thread(self, body, path="notes.txt", line=1, by="owner", resolved=False):
        self.threads.append((Note(self.github.new_id(), by, body, self.github.now()), path, line, resolved))
        self.touch()

    def require_mergeable(self, head):
        if head not in (None, self.head):
            raise ApiError(409, "Head branch was modified. Review and try the merge again.")
        if self.state != "open" or not self.merged_tree:
            raise ApiError(405, "Pull Request is not mergeable")
        if self.draft:
            raise ApiError(405, "Pull Request is still a draft")

    @property
    def is_behind(self):
        return self.github.protection.up_to_date and not self.github.bare.holds(
            self.head, self.github.bare.tip(self.base)
        )

    def require_allowed(self, method):
        """What protection says to a merge by anyone but an administrator."""
        rules = self.github.protection
        if not rules.allows(method):
            raise ApiError(405, f"{method.title()} merges are not allowed on this repository.")
        newest = {(run.workflow, run.event): run for run in self.github.runs_on[self.head]}
        running = {job.name for run in newest.values() for job in run.latest_jobs if job.conclusion is None}
        posted = {report.name: report.state for report in self.github.reports_on[self.head]}
        for name in (*rules.checks, *rules.ruleset_checks):
            is_awaited = name.startswith("squid/") and posted.get(name) != "success"
            if name in running or is_awaited or self.is_behind:
                heading = "Repository rule violations found\n\n" * (name in rules.ruleset_checks)
                raise ApiError(
                    405,
                    f'{heading}Required status check "{name}" is {"in progress" if name in running else "expected"}.',
                )

    def merge(self, message=None, method="squash"):
        """As an administrator, whom no protection binds."""
        with self.github.lock:
            self.github.on_merge(self)
            bare = self.github.bare
            parents = [bare.tip(self.base), *([self.head] if method == "merge" else [])]
            self.merge_commit = bare.commit_tree(self.merged_tree, parents, message or self.title)
            bare.move(self.base, self.merge_commit)
            self.close()
            self.state, self.enqueued, self.merged_by_method = "merged", False, method
            closed = [*self.github.closed_by(self), *self.github.closed_by_message(message or self.title)]
            for issue in closed if self.base == "main" else ():
                issue.close()
            self.github.notice_pushes()

    def update_branch(self, head, by):
        bare, base = self.github.bare, self.github.bare.tip(self.base)
        if head != self.head:
            raise ApiError(422, "expected head sha didn't match current head ref.")
        if not self.merged_tree or bare.holds(self.head, base):
            raise ApiError(422, "There are no new commits on the base branch.")
        commit = bare.commit_tree(self.merged_tree, [self.head, base], f"Merge branch '{self.base}'")
        self.github.signed_for[commit] = by
        bare.move(self.ref, commit)
        self.notice_push()
