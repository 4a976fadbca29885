"""What must hold after the soak. Each check yields its violations, and trusts git and GitHub over the fleet's word."""

import re
import statistics
from collections import Counter

from squid_bot.files import is_locked
from tests.soak.drive import CRASH
from tests.support.github.ci import Workflow

ISSUES_TO_WARM_UP = 100  # in a shorter soak, `up` is still starting its threads while it is measured
MOST_MEMORY_GROWTH = 1.1


class Audit:
    def __init__(self, stage, drive):
        self.stage, self.drive, self.github = stage, drive, stage.github
        self.project = stage.repo.project()
        self.commits = self.github.bare.git("rev-list", f"{stage.start}..main").split()
        self.merged = [pr for pr in self.github.pulls if pr.merged]

    def checks(self):
        return {
            "the abuse took place, and up outlived it": self.abuse,
            "no unverified merge": self.unverified,
            "no doubled merge, pull request or comment": self.doubled,
            "no lost merge": self.lost_merges,
            "no lost work": self.lost_work,
            "no process, lock, worktree, branch or label left": self.leftovers,
            "no unexpected error": self.crashes,
            "memory is flat": self.memory,
        }

    def abuse(self):
        yield from self.drive.faults
        done = {
            "kill of up": self.drive.counts["kills of up"],
            "kill of a worker": self.drive.workers.count,
            "failed request that took effect": self.drive.requests.counts["failed after taking effect"],
            "hanging request": self.drive.requests.counts["hung"],
            "question about a bad issue": any("cannot be read" in asked for asked in self.drive.questions),
            "full disk": self.drive.disk.has_filled,
        }
        yield from (f"there was no {harm}" for harm, count in done.items() if not count)

    def unverified(self):
        jobs = self.github.workflow.jobs
        for pr in self.merged:
            runs = [run for run in self.github.runs_on[pr.head] if not run.saw_draft]
            if not runs or any(runs[-1].job(name).conclusion != "success" for name in jobs):
                yield f"PR #{pr.number} merged without passing its checks"
        for commit in self.commits:
            if any(result != "success" for result in Workflow(jobs).results(self.github.bare, commit, False).values()):
                yield f"main fails its checks at {commit[:8]}"
        for commit in set(self.commits) - {pr.merge_commit for pr in self.merged}:
            yield f"{commit[:8]} reached main without a pull request"

    def doubled(self):
        ledger = self.project.store.ledger
        tallies = {
            "pull requests": Counter(issue.number for pr in self.github.pulls for issue in self.github.closed_by(pr)),
            "commits on main": Counter(re.sub(r" \(#\d+\)$", "", subject) for subject in self.github.subjects()),
            "merges in the ledger": Counter(event.number for event in ledger.of_kind("merged")),
            "endings in the ledger": Counter(event.number for event in ledger.of_kind("issue-merged")),
            "comments": Counter(
                (pr.number, comment.body.splitlines()[0]) for pr in self.github.pulls for comment in pr.comments
            ),
        }
        for noun, tally in tallies.items():
            yield from (f"{subject} has {count} {noun}" for subject, count in tally.items() if count > 1)
        if extra := len(self.github.items) - len(self.github.pulls) - len(self.stage.issues + self.stage.bad_issues):
            yield f"the fleet opened {extra} issues, though main never broke"

    def lost_merges(self):
        store = self.project.store
        landed = {issue.number for pr in self.merged for issue in self.github.closed_by(pr)}
        logged = {event.number for event in store.ledger.of_kind("merged")}
        done = {item.issue for item in store.items.all() if item.state == "merged"}
        for issue in self.stage.issues:
            if issue.number not in landed & done:
                yield f"#{issue.number} {'is not recorded as merged' if issue.number in landed else 'never merged'}"
        for pr in self.merged:
            if pr.merge_commit not in self.commits or pr.number not in logged:
                yield f"the merge of PR #{pr.number} is missing from main or from the ledger"

    def lost_work(self):
        """All that any run wrote is on main, or under a ref where the owner can find it."""
        git = self.project.clone.git
        on_main = self.github.bare.run("grep", "-h", " mark ", "main", "--", "work").stdout.decode().splitlines()
        for mark in set(self.stage.marks()) - set(on_main):
            refs = git("for-each-ref", "--format=%(refname)", f"refs/squid/work/issue-{mark.split()[1]}").split()
            if not refs or git.maybe("grep", "--quiet", "--fixed-strings", mark, *refs) is None:
                yield f"{mark} is nowhere"

    def leftovers(self):
        paths, disk = self.project.paths, self.stage.disk
        yield from (f"process {process.pid} still runs" for process in self.stage.processes())
        yield from (f"{path} is held" for path in disk.rglob("*") if path.is_file() and is_locked(path))
        yield from (f"git's lock {path} is left" for path in paths.clone.rglob("*.lock"))
        worktrees = (*paths.worktrees.glob("*"), *paths.clone.glob("worktrees/*"))
        yield from (f"the worktree {path} is left" for path in worktrees)
        branches = self.github.bare.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()
        yield from (f"the branch {name} is left" for name in branches if name != "main")
        yield from (f"#{issue.number} still has {issue.labels}" for issue in self.stage.issues if issue.labels)
        yield from (f"question {question.id} is open" for question in self.project.store.questions.live().values())

    def crashes(self):
        yield from (f"the stand-in for GitHub failed: {bug}" for bug in self.github.bugs)
        yield from CRASH.findall(self.drive.log.read_text(errors="replace"))
        if (verdict := self.project.store.database.execute("PRAGMA integrity_check")) != [("ok",)]:
            yield f"the database is damaged: {verdict}"

    def memory_before_and_after(self):
        """Megabytes in the first and the last third of the life of the `up` that was spared."""
        samples, third = self.drive.memory, len(self.drive.memory) // 3
        return [statistics.median(part) / 1e6 for part in (samples[:third], samples[-third:])] if third else None

    def memory(self):
        if not (sizes := self.memory_before_and_after()):
            yield "it was never measured"
        elif len(self.stage.issues) >= ISSUES_TO_WARM_UP and sizes[1] > MOST_MEMORY_GROWTH * sizes[0]:
            yield f"it grew from {sizes[0]:.1f} MB to {sizes[1]:.1f} MB"
