"""Days of the real loops, on real git and SQLite, on a fake clock. Only agents, checks and the box are simulated."""

import random
import re
from collections import Counter
from dataclasses import dataclass
from types import SimpleNamespace

from squid_bot.agents.outcome import Cost, Outcome
from squid_bot.agents.runner import Checkpoint, RunReport
from squid_bot.checks.check_jobs import CheckJobs
from squid_bot.clock import DAY, HOUR, MINUTE, start_of_day
from squid_bot.errors import ServiceError
from squid_bot.fleet.gate import Box
from squid_bot.jobs.job import StepResult
from squid_bot.store.scorecard import RUN_ENDED
from squid_bot.store.store import LIVE
from tests.support.fleet import tick

STEP_SECONDS = 10 * MINUTE
MAX_WORKERS, MAX_DAY_USD = 3, 60
DEAREST_EDIT_USD, DEAREST_REVIEW_USD, REPLY_USD = 2, 0.3, 0.03
SETTINGS = f"agent = ['claude', 'codex']\nmax_workers = {MAX_WORKERS}\nmax_day_usd = {MAX_DAY_USD}\nmax_run_usd = 2.5"


@dataclass
class Going:
    ends_at: float
    outcome: Outcome
    tree: str


class Simulation:
    """Also the fleet's runner. Each editing run adds a line that names it to its issue's file."""

    def __init__(self, repo, clock, monkeypatch, seed, issues, days):
        self.repo, self.clock, self.chance, self.issues = repo, clock, random.Random(seed), issues
        self.ends_at = clock.now() + days * DAY
        self.red, self.offline, self.forge_down = (self.spells(days, hours=n) for n in (2, 1, 0.5))
        self.limits = {agent: self.spells(2 * days, hours=4) for agent in ("claude", "codex")}
        self.going, self.checks, self.notices, self.restarts = {}, {}, 0, 0
        self.known_limits, self.bills = {}, {}  # the bills are what runs really cost, whether they say so or not
        repo.configure(promoter=SETTINGS)
        for method in (self.start_checks, self.job_checks, self.finish_checks):
            monkeypatch.setattr(CheckJobs, method.__name__.removesuffix("_checks"), staticmethod(method))
        self.restart()
        for number in range(issues):
            self.project.forge.create_issue(f"Task {number}", "", ["squid:ready"])

    def spells(self, count, hours):
        starts = (self.chance.uniform(self.clock.now(), self.ends_at) for _ in range(count))
        return [(start, start + hours * HOUR) for start in starts]

    def during(self, spells, instant=None):
        return next((spell for spell in spells if spell[0] <= (instant or self.clock.now()) < spell[1]), None)

    def restart(self):
        """A new `up`, which knows only what the last one stored."""
        self.project = project = self.repo.project(self.clock)
        project.runner, read_issues = self, project.forge.issues
        project.box_for_launching = lambda: Box("RED", "paging") if self.during(self.red) else Box(free_slots=2)

        def issues(labels):
            if self.during(self.forge_down):
                raise ServiceError("the forge cannot be reached")
            return read_issues(labels)

        project.forge.issues = issues

    def run(self):
        store = self.project.store
        while self.clock.now() < self.ends_at and len(store.items.on("ended")) + len(self.asked()) < self.issues:
            last_event = store.ledger.last_id()
            self.one_pass()
            if store.ledger.last_id() == last_event:
                self.clock.sleep(STEP_SECONDS)
            if self.chance.random() < 0.02:
                self.restarts += 1
                self.restart()

    def one_pass(self):
        tick(self.project)
        if self.during(self.forge_down):
            assert self.project.store.gate.get().cause == "offline"
            return
        if self.project.store.gate.get().cause == "day-budget":
            waiting = (item for item in self.project.store.items.on(LIVE) if item.state == "queued")
            assert not [item.issue for item in waiting if item.task.kind == "review" and not item.not_before]
        for question in self.project.store.questions.open():
            if question.number is None:  # the owner gets a stalled fleet going, and leaves stuck issues be
                self.project.store.questions.answer(question.id, "resume")

    def asked(self):
        return {question.number for question in self.project.store.questions.open() if question.number}

    # Runs

    def start(self, run, inputs):
        now = self.clock.now()
        assert run.id not in self.going
        assert not self.during(self.red)
        assert now >= self.known_limits.get(run.agent, 0)
        assert sum(going.ends_at > now for going in self.going.values()) < MAX_WORKERS
        ends_at = now + self.chance.uniform(2, 8 if run.task.kind == "review" else 40) * MINUTE
        self.going[run.id] = Going(ends_at, self.outcome_of(run, ends_at), self.edited(run))

    def outcome_of(self, run, ends_at):
        if self.during(self.offline, ends_at):
            return Outcome("offline", cost=Cost(0))
        needed = self.chance.uniform(0.1, DEAREST_REVIEW_USD if run.task.kind == "review" else DEAREST_EDIT_USD)
        self.bills[run.id] = usd = min(needed, run.budget_usd + self.chance.uniform(0, REPLY_USD))
        if limit := self.during(self.limits[run.agent], ends_at):
            return Outcome("usage_limit", resets_at=limit[1], cost=Cost(usd))
        if usd < needed:
            return Outcome("over_budget", cost=Cost(usd))
        kind = self.chance.choices(["done", "killed", "overloaded", "timed_out"], [88, 8, 3, 1])[0]
        verdict = self.chance.choices(["approve", "revise", "ask"], [88, 10, 2])[0]
        is_known = kind == "done" or self.chance.random() < 0.5
        return Outcome(kind, message=f"VERDICT: {verdict}", cost=Cost(usd) if is_known else None)

    def edited(self, run):
        git, name, tree = self.project.clone.git, f"issue-{run.issue}.txt", run.task.tree or run.start.tree
        if run.task.kind == "review":
            return tree
        lines = [line for line in (self.project.clone.read(tree, name) or "").splitlines() if line != "BAD"]
        lines += [f"run {run.id}", *["BAD"] * (self.chance.random() < 0.15)]
        blob = git("hash-object", "-w", "--stdin", stdin="\n".join(lines) + "\n")
        others = [entry for entry in git("ls-tree", tree).splitlines() if not entry.endswith(f"\t{name}")]
        return git("mktree", stdin="\n".join([*others, f"100644 blob {blob}\t{name}\n"]))

    def state(self, run):
        going = self.going.get(run.id)
        return "unstarted" if going is None else "running" if self.clock.now() < going.ends_at else "ended"

    def host_of(self, run):
        return None

    def notify(self, run, notice):
        self.notices += notice is not None

    def checkpoint(self, run):
        return Checkpoint(self.going[run.id].tree, 0)

    def collect(self, run):
        going = self.going[run.id]
        if going.outcome.resets_at:
            self.known_limits[run.agent] = going.outcome.resets_at
        return RunReport(going.outcome, going.tree, ended_at=going.ends_at)

    def release(self, issue):
        pass

    # Checks

    def start_checks(self, name, commit, checks, label):
        log = self.project.paths.root / f"check-{name}.log"
        log.write_text(self.project.clone.git.maybe("grep", "^BAD$", commit) or "")
        self.checks[name] = (self.clock.now(), log, list(checks))

    def job_checks(self, name):
        return SimpleNamespace(state=lambda: "finished" if name in self.checks else "unstarted", ask_to_stop=lambda: 0)

    def finish_checks(self, name, _checks):
        at, log, names = self.checks[name]
        return {check: (StepResult(check, "exited", int(bool(log.read_text())), at, at), log) for check in names}

    # What must hold at the end

    def verify(self):
        store, clone = self.project.store, self.project.clone
        items, runs, main = store.items.all(), store.runs.all(), clone.fetch("main")
        merged = {item.issue for item in items if item.state == "merged"}
        assert merged | self.asked() == set(range(1, self.issues + 1))
        assert len(self.repo.subjects()) == 2 + len(merged)
        assert clone.git.maybe("grep", "^BAD$", main) is None
        for run in (run for run in runs if run.task.kind != "review"):
            kept_at = main if run.issue in merged else f"refs/squid/work/issue-{run.issue}/run-{run.id}"
            assert f"run {run.id}" in clone.read(kept_at, f"issue-{run.issue}.txt").splitlines()
        spend, endings = Counter(), store.ledger.of_kind(RUN_ENDED)
        for event in endings:
            spend[start_of_day(event.at)] += self.bills.get(int(re.search(r"run (\d+)", event.message)[1]), 0)
        assert max(spend.values()) <= MAX_DAY_USD
        return {
            "merged": len(merged),
            "asked": len(self.asked()),
            "outcomes": Counter(run.outcome for run in runs),
            "pauses": Counter(event.data["cause"] for event in store.ledger.of_kind("paused")),
            "dearest day": round(max(spend.values()), 2),
            "of unknown cost": sum(run.usd is None for run in runs),
            "restarts": self.restarts,
            "red notices": self.notices,
        }
