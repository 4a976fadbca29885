"""A made-up past on the GitHub stand-in, and the truth about it, kept by separate bookkeeping."""

import math
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone

from squid_bot.clock import DAY, HOUR, MINUTE
from squid_bot.forge.github.actions import GitHubHistory
from squid_bot.forge.github.address import Address
from tests.support.github.ci import Job, Run
from tests.support.github.pulls import Issue, Pull

# Each workflow's share of the runs, its jobs, and a job's usual minutes. The rare matrix makes the cost heavy-tailed.
WORKFLOWS = {"lint": (45, 1, 1), "test": (40, 3, 6), "docs": (12, 1, 2), "matrix": (3, 16, 25)}
ENDINGS = {"success": 76, "failure": 9, "cancelled": 4, "skipped": 4, "timed_out": 1, "recovered": 4, "relapsed": 2}
ORIGINS = {
    "bot": (55, "squid/issue-1", "bot"),
    "agent": (15, "claude/fix", "writer"),
    "automation": (8, "dependabot/pip/x", "dependabot[bot]"),
    "other": (22, "topic", "writer"),
}


def history_on(github, max_requests=math.inf):
    return GitHubHistory(Address.find(github.slug, None), github.clock, max_requests)


def pick(rng, weights):
    return rng.choices(list(weights), [it[0] if isinstance(it, tuple) else it for it in weights.values()])[0]


@dataclass
class Truth:
    merged: Counter = field(default_factory=Counter)
    runs: Counter = field(default_factory=Counter)
    reruns: Counter = field(default_factory=Counter)
    reruns_by_workflow: Counter = field(default_factory=Counter)
    minutes: float = 0
    waits: list = field(default_factory=list)

    def wait(self, share):
        return sorted(self.waits)[math.ceil(round(share * len(self.waits), 6)) - 1] if self.waits else None

    def counts(self):
        return +self.merged, +self.runs, +self.reruns, +self.reruns_by_workflow


def counts_in(day):
    """Of one day in metrics.json, to compare with `Truth.counts`."""
    reruns = dict(day["detail"]["reruns"])
    by_workflow = Counter({name: tally["runs"] for name, tally in reruns["by_workflow"].items()})
    totals = Counter({key: reruns[key] for key in ("runs", "passed", "failed_again")})
    return +Counter(day["merged_by_class"]), +Counter(day["runs"]), +totals, by_workflow


class PastPull(Pull):
    """Merged long ago, without the commits that would make a thousand of them slow."""

    def __init__(self, github, at, branch, by, fork, title):
        self.branch, self.base, self.draft, self.fork, self.head = branch, "main", False, fork, "a" * 40
        self.reviews, self.threads, self.enqueued, self.unknown_reads, self.broken_field = {}, [], False, 0, None
        Issue.__init__(self, github, title, "", by)
        self.state, self.merge_commit = "merged", "b" * 40
        self.created_at, self.closed_at, self.updated_at = at - HOUR, at, at


class Past:
    def __init__(self, github, seed=0):
        self.github, self.rng = github, random.Random(seed)
        self.days = defaultdict(Truth)  # by ISO date

    def on(self, instant):
        return self.days[datetime.fromtimestamp(instant, timezone.utc).date().isoformat()]

    def midnight(self, days_ago=0):
        return (self.github.now() // DAY - days_ago) * DAY

    def fill_days(self, count, runs, merges):
        """So many a day, up to now."""
        for days_ago in range(count):
            start = self.midnight(days_ago)
            end = min(start + DAY, self.github.now())
            self.fill(start, end, round(runs * (end - start) / DAY), round(merges * (end - start) / DAY))
        return self

    def fill(self, since, until, runs, merges):
        for _ in range(merges):
            origin = pick(self.rng, ORIGINS)
            self.merge(self.rng.randrange(int(since), int(until)), origin, *ORIGINS[origin][1:])
        for _ in range(runs):
            at = self.rng.randrange(int(since), int(until))
            self.run(at, pick(self.rng, WORKFLOWS), pick(self.rng, ENDINGS))

    def merge(self, at, origin="other", branch="topic", by="writer", fork=False, title="Change"):
        self.on(at).merged[origin] += 1
        return PastPull(self.github, at, branch, by, fork, title)

    def run(self, at, workflow="lint", ending="success"):
        run, truth = Run(self.github, "c" * 40, "topic", f"{workflow}.yml"), self.on(at)
        run.created_at = run.started_at = run.updated_at = at
        first = "failure" if ending in ("recovered", "relapsed") else ending
        queue = self.rng.lognormvariate(3, 1)  # the jobs of one run wait alike
        for position in range(WORKFLOWS[workflow][1]):
            self._execute(run, f"job {position}", first if position == 0 or first == "skipped" else "success", queue)
        truth.runs.update(["total", "failure" if first == "timed_out" else first])
        if ending != first:
            self.rerun(run, passes=ending == "recovered")
        return run

    def rerun(self, run, passes=True):
        """Of a run whose first job failed."""
        (failed, *others), truth = run.latest_jobs, self.on(run.created_at)
        run.attempt, run.started_at = 2, run.updated_at + 10 * MINUTE
        copies = {"attempt": 2, "created_at": run.started_at, "copied": True}
        run.jobs += [replace(job, id=self.github.new_id(), **copies) for job in others]
        self._execute(run, failed.name, "success" if passes else "failure", self.rng.lognormvariate(3, 1))
        truth.runs.update(failure=-passes, success=+passes)
        truth.reruns.update(["runs", "passed" if passes else "failed_again"])
        truth.reruns_by_workflow[run.name] += 1

    def _execute(self, run, name, conclusion, queue):
        usual = WORKFLOWS[run.workflow.removesuffix(".yml")][2] * MINUTE
        wait, seconds = round(queue * self.rng.uniform(0.7, 1.3)), round(usual * self.rng.lognormvariate(0, 0.6))
        if conclusion == "skipped":
            wait = seconds = 0
        else:
            self.on(run.created_at).waits.append(wait)
            self.on(run.created_at).minutes += seconds / MINUTE
        began = run.started_at + wait
        run.jobs.append(
            Job(self.github.new_id(), name, run.attempt, run.started_at, conclusion, began, began + seconds)
        )
        run.updated_at = max(run.updated_at, began + seconds)
