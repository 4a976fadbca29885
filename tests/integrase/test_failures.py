"""Reruns, failures inherited from main, the matrix gate and the fixer, on the stand-in for GitHub."""

import json
import shlex

import pytest

from squid_bot.clock import DAY, MINUTE
from squid_bot.jobs.job import Job
from squid_bot.store.work import IssueRecord
from tests.support.github.ci import BILLING, INFRA, Failed, failing
from tests.support.waiting import eventually

GREEN, RED = {"test": "success"}, {"test": "failure"}
MERGE, NEEDS_FIX, ON_MAIN = "shepherd:merge", "shepherd:needs-fix", "shepherd:waiting-on-main"
OLD_TEST, NEW_TEST = "tests/test_a.py::test_old", "tests/test_a.py::test_new"


class TestReruns:
    def test_failed_legs_share_one_rerun_once_the_whole_run_has_ended(self, github, bot):
        pr = github.open_pr(checks={"test": INFRA, "lint": INFRA, "docs": "pending"})
        bot.tick()
        assert github.count("rerun") == 0

        pr.run.report({"docs": "success"})
        bot.tick(2)
        pr.run.report({"test": "success", "lint": "success"})
        bot.tick()
        assert (github.count("rerun"), pr.merged) == (1, True)

    def test_infra_gets_three_spaced_reruns_and_then_the_owner_decides(self, github, bot):
        pr, minutes = github.open_pr(checks={"test": INFRA}), []
        for minute in range(0, 60, 5):
            bot.tick(after=5 * MINUTE + 1)
            if pr.run.conclusion is None:
                minutes.append(minute)
                pr.run.report({"test": INFRA})
        assert (minutes, bot.state(pr), pr.labels) == ([0, 15, 30], "reruns-spent", [MERGE])

        bot.answer("retry")
        bot.tick()
        assert pr.run.attempt == 5

    def test_a_refused_rerun_spends_nothing(self, github, bot):
        bot.configure(f"flaky = ['{OLD_TEST}']")
        pr = github.open_pr(checks={"test": failing(OLD_TEST)})
        github.fail("rerun", 403, "This workflow is already running")
        bot.tick(2, after=5 * MINUTE)
        assert (pr.run.attempt, pr.labels) == (2, [MERGE])

    def test_a_run_that_cannot_be_rerun_is_a_question_and_no_loop(self, github, bot):
        github.open_pr(checks={"test": INFRA})
        github.fail("rerun", 403, "Unable to retry this workflow run because it was created over a month ago", times=9)
        bot.tick(4, after=20 * MINUTE)
        assert (github.count("rerun"), "over a month ago" in bot.questions[0].context) == (1, True)

    def test_a_flake_is_rerun_once_and_is_then_real(self, github, bot):
        bot.configure(f"flaky = ['{OLD_TEST}']")
        pr = github.open_pr(checks={"test": failing(OLD_TEST)})
        bot.tick()
        pr.run.report({"test": failing(OLD_TEST)})
        bot.tick(2, after=20 * MINUTE)
        assert (pr.run.attempt, pr.labels) == (2, [MERGE, NEEDS_FIX])

    def test_legs_cancelled_by_fail_fast_are_not_reported_or_rerun(self, github, bot):
        cancelled = Failed("##[error]The operation was canceled.", conclusion="cancelled")
        pr = github.open_pr(checks={"test": failing(NEW_TEST), "other leg": cancelled})
        bot.tick()
        assert (bot.verdict(pr), "other leg" in pr.comments[0].body) == ("needs-fix: test failed", False)

    def test_a_billing_block_is_one_question_for_all_and_its_answer_reruns_all(self, github, bot):
        prs = [github.open_pr(checks={"test": BILLING}) for _ in range(3)]
        bot.tick(2)
        prs.append(github.open_pr(checks={"test": BILLING}))
        bot.tick()
        assert (len(bot.events("asked")), github.count("rerun"), prs[0].labels) == (1, 0, [MERGE])

        bot.answer("retry")
        bot.tick(2)
        assert ([pr.run.attempt for pr in prs], bot.questions) == ([2] * 4, [])

    def test_keep_waiting_covers_those_that_meet_the_same_block_later(self, github, bot):
        github.open_pr(checks={"test": BILLING})
        bot.tick()
        bot.answer("wait")
        bot.tick()
        github.open_pr(checks={"test": BILLING})
        bot.tick()
        assert bot.questions == []
        bot.tick(after=DAY)
        assert len(bot.questions) == 1

    def test_a_run_that_awaits_approval_is_never_rerun(self, github, bot):
        pr = github.open_pr()
        pr.run_checks({}).verdict = "action_required"
        bot.tick()
        bot.answer("retry")
        bot.tick()
        assert (bot.state(pr), github.count("rerun"), pr.labels) == ("needs-owner", 0, [MERGE])


class TestMain:
    def test_an_inherited_failure_waits_and_the_branch_is_updated_once_after_main_recovers(self, github, bot, clock):
        github.push_main(checks={"test": failing(OLD_TEST)})
        pr = github.open_pr(fork=True, by="stranger", checks={"test": failing(OLD_TEST)}, labels=[])
        clock.sleep(1)
        pr.label(MERGE)
        github.push_main(checks={"test": "pending"})
        bot.tick()
        assert (pr.labels, pr.comments) == ([MERGE, ON_MAIN], [])

        github.run_on_main(GREEN)
        bot.tick(2)
        assert (github.count("update-branch"), github.count("rerun"), pr.labels) == (1, 0, [MERGE])

        pr.run_checks(GREEN)
        bot.tick()
        assert pr.merged  # the fork's approval was carried over our own update

    def test_a_push_made_instead_of_our_update_inherits_no_approval(self, github, bot, clock):
        github.push_main(checks={"test": failing(OLD_TEST)})
        pr = github.open_pr(fork=True, by="stranger", checks={"test": failing(OLD_TEST)}, labels=[])
        clock.sleep(1)
        pr.label(MERGE)
        bot.tick()
        github.push_main(checks=GREEN)
        github.before("update-branch", lambda: pr.push(checks=GREEN))
        bot.tick(2)
        assert bot.state(pr) == "unapproved"

    @pytest.mark.parametrize(
        ("theirs", "ours", "label"),
        [(failing(OLD_TEST), failing(OLD_TEST, NEW_TEST), NEEDS_FIX), (Failed(), Failed(), ON_MAIN)],
    )
    def test_another_test_is_its_own_failure_and_a_bare_exit_code_waits(self, github, bot, theirs, ours, label):
        github.push_main(checks={"test": theirs})
        pr = github.open_pr(checks={"test": ours})
        bot.tick()
        assert pr.labels == [MERGE, label]

    @pytest.mark.parametrize(("again", "state"), [(GREEN, "merged"), (RED, "needs-fix")])
    def test_when_a_rerun_makes_main_green_what_failed_with_it_is_rerun_too(self, github, bot, clock, again, state):
        run = github.push_main(checks=RED)
        clock.sleep(1)
        pr = github.open_pr(checks=RED)
        bot.tick()
        run.rerun_failed()
        run.report(GREEN)
        bot.tick()
        assert pr.run.attempt == 2
        pr.run.report(again)
        bot.tick()
        assert bot.state(pr) == state

    def test_a_red_main_lets_only_its_repair_through_and_is_one_question(self, github, bot):
        github.push_main(checks=RED)
        waiting = [github.open_pr(checks=GREEN) for _ in range(2)]
        repair = github.open_pr(checks=GREEN, labels=[MERGE, "shepherd:fixes-main"])
        bot.tick(2, after=DAY)
        assert (repair.merged, [pr.labels for pr in waiting], len(bot.questions)) == (True, [[MERGE, ON_MAIN]] * 2, 1)

        github.run_on_main(GREEN)
        bot.tick()
        assert ([(pr.merged, pr.labels) for pr in waiting], bot.questions) == ([(True, [MERGE])] * 2, [])

    def test_a_scheduled_runs_failure_does_not_make_main_red(self, github, bot):
        github.run_on_main(RED, event="schedule")
        pr = github.open_pr(checks=GREEN)
        bot.tick()
        assert pr.merged


class TestMatrix:
    @pytest.fixture
    def pr(self, github, bot):
        github.push_main({".github/workflows/full.yml": "on: workflow_dispatch"}, GREEN)
        bot.configure("matrix_workflow = 'full.yml'")
        return github.open_pr(checks=GREEN, labels=[MERGE, "shepherd:matrix"])

    def test_is_dispatched_once_for_each_head_and_merging_waits_for_it(self, github, bot, pr):
        github.fail("dispatches", applied=True)
        bot.tick(3, after=10 * MINUTE)
        assert (github.count("dispatches"), pr.merged) == (1, False)

        pr.run.report({"windows": "success"})
        pr.push(checks=GREEN)
        bot.tick(2)
        assert (github.count("dispatches"), pr.merged) == (2, False)

        pr.run.report({"windows": "success"})
        bot.tick()
        assert pr.merged

    def test_its_failure_is_triaged_like_any_other(self, bot, pr):
        bot.tick()
        pr.run.report({"windows": INFRA})
        bot.tick()
        pr.run.report({"windows": failing(NEW_TEST)})
        bot.tick()
        assert (pr.run.attempt, bot.verdict(pr)) == (2, "needs-fix: full.yml: windows failed")

    def test_its_jobs_satisfy_no_required_check(self, bot, pr):
        pr.push()
        bot.tick()
        pr.run.report(GREEN)
        bot.tick()
        assert bot.verdict(pr) == "checking: test has not reported"

    @pytest.mark.parametrize(
        ("setting", "said"), [("", "needs matrix_workflow"), ("matrix_workflow = 'no.yml'", "no.yml")]
    )
    def test_without_its_workflow_the_owner_is_asked(self, bot, pr, setting, said):
        bot.configure(setting)
        bot.tick(3)
        assert (pr.merged, said in bot.questions[0].context, len(bot.events("asked"))) == (False, True, 1)


class TestFixer:
    def test_its_path_may_hold_a_space(self, github, bot, tmp_path, monkeypatch):
        (script := tmp_path / "my fixer.sh").write_text("#!/bin/sh\ntouch ran\n")
        script.chmod(0o755)
        monkeypatch.setenv("CI_SHEPHERD_FIXER", str(script))
        bot.restart()
        github.open_pr(checks=RED)
        eventually(lambda: bot.tick() and (bot.events("fixer-ended") or bot.events("fault")))
        assert (tmp_path / "ran").exists()

    def jobs(self, bot):
        return [Job(folder) for folder in bot.workspace.paths.root.glob("fixers/*")]

    def finish(self, bot):
        eventually(lambda: all(job.state() == "finished" for job in self.jobs(bot)))

    def started(self, bot):
        return [event.number for event in bot.store.ledger.of_kind("fixer-started")]

    def test_it_gets_the_number_and_the_digest_once_a_head_even_after_a_restart(self, github, bot, tmp_path):
        (tmp_path / "my fixer").write_text('echo "$1" >> numbers; cp "$2" seen.json')
        bot.configure(f"fixer = {json.dumps(shlex.join(['sh', str(tmp_path / 'my fixer')]))}")
        pr = github.open_pr(checks={"test": failing(NEW_TEST)})
        bot.tick()
        self.finish(bot)
        bot.restart()
        bot.tick()
        digest = json.loads((tmp_path / "seen.json").read_text())
        assert ((tmp_path / "numbers").read_text(), self.started(bot)) == ("1\n", [1])
        assert (digest["head_sha"], digest["failed"][0]["tests"]) == (pr.head, [NEW_TEST])

    def test_what_others_wait_on_goes_first_then_the_fewest_failures(self, github, bot):
        bot.configure("fixer = ['sh', '-c', 'sleep 600']\nmax_fixers = 2")
        two, three = {**RED, "lint": "failure"}, {**RED, "lint": "failure", "docs": "failure"}
        _, fewest, _ = (github.open_pr(checks=checks) for checks in (two, RED, three))
        github.open_pr(checks=GREEN, body="Depends on #3")
        bot.tick()
        fewest.push(checks=RED)
        bot.tick()
        assert self.started(bot) == [3, 2]  # while those two run, no third starts

    def test_none_starts_unless_the_box_is_green_but_the_label_and_comment_come_at_once(self, github, bot):
        bot.configure("fixer = 'true'", box="[supervisor.thresholds]\nmemory_available_yellow = 100")
        pr = github.open_pr(checks=RED)
        outlook = bot.tick()
        assert (self.started(bot), pr.labels, len(pr.comments), outlook.busy) == ([], [MERGE, NEEDS_FIX], 1, True)

    def test_none_starts_for_mains_failure_or_for_infra(self, github, bot):
        bot.configure("fixer = 'true'")
        github.push_main(checks={"test": failing(OLD_TEST)})
        for result in (failing(OLD_TEST), INFRA, BILLING):
            github.open_pr(checks={"test": result})
        bot.tick()
        assert self.jobs(bot) == []

    @pytest.mark.parametrize("consent", ["false", "true"])
    def test_a_forks_code_needs_the_consent_of_verify_forks(self, github, bot, consent):
        bot.configure(f"fixer = 'true'\nverify_forks = {consent}")
        pr = github.open_pr(checks=RED, fork=True, labels=[])
        bot.tick(after=MINUTE)
        pr.label(MERGE)
        bot.tick(2)
        assert (len(self.started(bot)), len(bot.events("fixer-waits"))) == ((1, 0) if consent == "true" else (0, 1))

    def test_none_starts_for_the_fleets_own_pull_request(self, github, bot):
        bot.configure("fixer = 'true'")
        pr = github.open_pr(checks=RED)
        bot.store.items.put(IssueRecord(9, "Issue", "", 0, 0, state="in_pr", pr=pr.number))
        bot.tick()
        assert (bot.state(pr), self.jobs(bot)) == ("needs-fix", [])

    def test_a_command_that_does_not_exist_is_reported_once_and_pruned_in_time(self, github, bot):
        bot.configure("fixer = 'no-such-fixer'")
        pr = github.open_pr(checks=RED)
        bot.tick()
        self.finish(bot)
        bot.tick(2)
        assert (["was not found" in fault for fault in bot.events("fault")], self.started(bot)) == ([True], [1])

        pr.close()
        bot.tick()
        bot.tick(after=self.jobs(bot)[0].folder.stat().st_mtime + 40 * 365 * DAY - bot.clock.now())
        assert self.jobs(bot) == []
