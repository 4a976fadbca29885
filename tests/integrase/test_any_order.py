"""People, CI, faults and crashes in any order. The stand-in judges each merge as it happens, by its own truth."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from squid_bot.errors import ServiceError
from tests.support.clock import FakeClock
from tests.support.github.bot import Bot
from tests.support.github.ci import INFRA, failing
from tests.support.github.server import GitHub

MERGE, HOLD = "shepherd:merge", "shepherd:hold"
FLAKY = "tests/test_a.py::test_flaky"
RESULTS = {"success": "success", "real": failing("tests/test_a.py::test_real"), "infra": INFRA, "flake": failing(FLAKY)}
WRITES = ["/merge", "rerun", "Mark", "/labels", "POST .*/comments", "update-branch"]
prs = st.integers(0, 2)
results = st.sampled_from(["success", "success", *RESULTS])
examples = int(os.environ.get("SQUID_BOT_TEST_EXAMPLES", 12))


class Crash(BaseException):
    """Nothing in the product catches it."""


class Repository(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir=Path.cwd())
        self.clock = FakeClock()
        self.github = GitHub(Path(self.folder.name), self.clock).start({"test": "success"})
        os.environ.update(self.github.environment, SQUID_BOT_HOME=self.folder.name)
        self.bot = Bot(Path(self.folder.name), self.clock)
        self.bot.configure(f"flaky = ['{FLAKY}']")
        self.main_results, self.wrongs, self.prs = ["success"], [], []
        self.github.on_merge, self.github.on_rerun = self.judge_merge, self.judge_rerun
        self.reran_at, self.flake_reruns = {}, set()

    @initialize(kinds=st.permutations(["ready", "draft", "fork", "held", "triaged"]))
    def open(self, kinds):
        for kind in kinds[:3]:
            pr = self.github.open_pr(draft=kind == "draft", fork=kind == "fork", labels=[HOLD] * (kind == "held"))
            pr.pushed_at = self.clock.now()
            self.prs.append(pr)
            self.start_run(pr)
            self.clock.sleep(1)
            pr.label(MERGE, by="triager" if kind == "triaged" else "owner")

    def start_run(self, pr):
        """`test` is a gate that passes on a draft, where `unit` is skipped."""
        pr.run_checks({"test": "success", "unit": "skipped"} if pr.draft else {"test": "pending", "unit": "success"})

    def judge_merge(self, pr):
        label = next((event for event in reversed(pr.events) if event.label == MERGE), None)
        runs = self.github.runs_on[pr.head]
        rules = {
            "approved": MERGE in pr.labels and self.github.may_write(label.by),
            "approved after the push": not pr.fork or (label and label.at > pr.pushed_at),
            "not held": HOLD not in pr.labels,
            "really tested": runs and not runs[-1].saw_draft and runs[-1].conclusion == "success",
            "main is not red": next(filter(None, self.main_results[:-5:-1]), None) != "real",
        }
        self.wrongs += [f"#{pr.number} merged, but not: {name}" for name, holds in rules.items() if not holds]
        self.main_results.append(None)

    def judge_rerun(self, run):
        is_flake = FLAKY in run.job("test").log
        if run.attempt > (1 if is_flake else 3) or (not is_flake and run.job("test").log != INFRA.log):
            self.wrongs.append(f"attempt {run.attempt} was rerun after: {run.job('test').log}")
        if self.clock.now() < self.reran_at.get(run.id, 0) + 900 - 30:  # less what retried reads took
            self.wrongs.append("two reruns came too close")
        self.reran_at[run.id] = self.clock.now()

    def catch_up(self):
        """CI starts for each new head, and for each that was marked ready."""
        for pr in self.github.open_pulls:
            runs = self.github.runs_on[pr.head]
            if not runs or (runs[-1].saw_draft and not pr.draft):
                self.start_run(pr)

    def open_pr(self, index):
        return [pr for pr in self.prs[index : index + 1] if pr.state == "open"]

    def push_to(self, pr):
        self.clock.sleep(1)
        pr.push()
        pr.pushed_at = self.clock.now()

    @rule(index=prs, ci_starts=st.booleans())
    def push(self, index, ci_starts):
        for pr in self.open_pr(index):
            self.push_to(pr)
            if ci_starts:
                self.start_run(pr)
        self.tick()

    @rule(index=prs, label=st.sampled_from([MERGE, HOLD]), by=st.sampled_from(["owner", "triager", None]))
    def relabel(self, index, label, by):
        self.clock.sleep(1)
        for pr in self.open_pr(index):
            if label in pr.labels:
                pr.unlabel(label)
            if by:
                pr.label(label, by=by)

    @rule(index=prs, result=results, rounds=st.sampled_from([1, 1, 1, 5]), wait=st.sampled_from([1, 400, 1000]))
    def checks_finish(self, index, result, rounds, wait):
        for _ in range(rounds):
            self.catch_up()
            for pr in self.open_pr(index):
                if pr.run.conclusion is None:
                    pr.run.report({"test": RESULTS[result]})
            self.tick(wait)

    @rule(result=st.sampled_from(["flake", "infra"]))
    def every_run_keeps_failing(self, result):
        for _ in range(2 if result == "flake" else 4):
            self.finish_all(result)
            self.tick(1000)

    def finish_all(self, result):
        self.catch_up()
        for pr in self.github.open_pulls:
            if pr.run.conclusion not in (None, result) and result == "success":
                self.start_run(pr)
            if pr.run.conclusion is None:
                pr.run.report({"test": RESULTS[result]})

    @rule(result=st.sampled_from(["real", "success", None]), lag=st.integers(0, 2))
    def main_moves(self, result, lag):
        self.github.mergeability_lag = lag
        self.github.push_main(checks={"test": RESULTS.get(result, "pending")})
        self.main_results.append(result)

    @rule(index=prs)
    def a_push_will_race_the_merge(self, index):
        self.github.before("/merge", lambda: [self.push_to(pr) for pr in self.open_pr(index)])

    @rule(
        request=st.sampled_from([*WRITES, "Pass", "OnePull", "GET"]),
        applied=st.booleans(),
        times=st.sampled_from([1, 4]),
    )
    def api_will_fail(self, request, applied, times):
        self.github.fail(request, applied=applied, times=times)

    @rule(requests=st.integers(1, 8))
    def crash_during_a_pass(self, requests):
        """Just after that many replies, before the bot can act on the last."""
        left = iter(range(requests - 1))

        def count_down(_response):
            if next(left, None) is None:
                raise Crash

        self.bot.forge._client._account.http.event_hooks = {"response": [count_down]}
        with suppress(Crash):
            self.tick()
        self.bot.restart()

    @rule(after=st.sampled_from([1, 200, 1000]))
    def tick(self, after=1):
        with suppress(ServiceError):
            self.bot.tick(after=after)

    @invariant()
    def nothing_wrong_has_happened(self):
        assert self.wrongs == []
        assert all(len(pr.comments) <= 1 for pr in self.prs)

    def teardown(self):
        try:
            if not self.wrongs:
                self.finish_all("success")  # so that only labels and main stand in the way
                self.tick()
                self.let_faults_stop()
        finally:
            self.github.close()
            self.folder.cleanup()

    def let_faults_stop(self):
        """Then, with main and CI green, all that is approved merges, and each merge is in the ledger once."""
        self.github.heal()
        self.main_moves("success", 0)
        self.catch_up()  # a fork's label counts only if it is newer than the first run on its head
        for pr in self.github.open_pulls:
            self.relabel(pr.number - 1, HOLD, None)
            self.relabel(pr.number - 1, MERGE, "owner")
        for _ in range(4):
            self.finish_all("success")
            if self.bot.queue or self.github.open_pulls:
                self.bot.tick(after=400)
        assert [self.bot.verdict(pr) for pr in self.github.open_pulls] == []
        assert (self.wrongs, len(self.bot.events("merged"))) == ([], len(self.prs))


def test_no_order_of_events_breaks_a_rule_or_stalls_a_merge():
    run_state_machine_as_test(Repository, settings=settings(max_examples=examples, stateful_step_count=12))
