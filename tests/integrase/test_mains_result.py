"""What counts as a result on main: for the cap on unverified merges, and for calling a red main green again."""

import pytest

from tests.support.github.ci import failing

GREEN, BOTH = {"test": "success"}, {"test": "success", "lint": "success"}
BROKEN = {"test": failing("tests/a.py::test_x")}


def one_workflow_is_cancelled_in_the_queue(github):
    github.run_on_main({"lint": "success"}, workflow="lint.yml")
    github.run_on_main({}).verdict = "cancelled"


def another_workflow_passes_while_ci_is_queued(github):
    github.run_on_main({"release-notes": "success"}, workflow="notes.yml")
    github.run_on_main({})


def the_required_job_does_not_exist_yet(github):
    github.run_on_main({"lint": "success", "unit (3.12)": "pending"})


def one_required_check_never_runs_there(github):
    github.run_on_main(GREEN)


def only_an_optional_job_is_still_running(github):
    github.run_on_main({**BOTH, "deploy": "pending"})


@pytest.mark.parametrize(
    ("after_each_merge", "merged"),
    [
        (one_workflow_is_cancelled_in_the_queue, 2),
        (another_workflow_passes_while_ci_is_queued, 2),
        (the_required_job_does_not_exist_yet, 2),
        (one_required_check_never_runs_there, 3),
        (only_an_optional_job_is_still_running, 3),
    ],
)
def test_only_a_whole_result_lifts_the_cap(github, bot, after_each_merge, merged):
    github.run_on_main(BOTH)
    bot.configure("max_unverified_merges = 2", required=["test", "lint"])
    for _ in range(3):
        github.open_pr(checks=BOTH)
        bot.tick()
        after_each_merge(github)
    assert len(bot.events("merged")) == merged


def test_a_check_that_never_runs_on_main_is_not_awaited_behind_a_slow_deployment(github, bot):
    bot.configure("max_unverified_merges = 1", required=["test", "lint"])
    for _ in range(2):
        github.open_pr(checks=BOTH)
        bot.tick()
        github.run_on_main({**GREEN, "deploy": "pending"})
    assert len(bot.events("merged")) == 2


def test_other_peoples_merges_count_toward_the_cap_but_not_a_repair(github, bot):
    bot.configure("max_unverified_merges = 2")
    for _ in range(2):
        github.push_main(checks={"test": "cancelled"})
    pr, repair = github.open_pr(checks=GREEN), github.open_pr(checks=GREEN)
    repair.label("shepherd:fixes-main")
    bot.tick()
    assert (bot.state(pr), repair.merged) == ("main-unverified", True)


def test_main_is_red_until_the_workflow_that_failed_has_passed(github, bot):
    github.run_on_main(BROKEN, workflow="other.yml")
    github.push_main(checks=GREEN)
    other, pr = github.run_on_main({"test": "pending"}, workflow="other.yml"), github.open_pr(checks=GREEN)
    bot.tick()
    assert not pr.merged
    other.report(GREEN)
    bot.tick()
    assert pr.merged


def rerun_behind_a_newer_commit(github, run):
    github.push_main(checks={"test": "pending"})
    run.rerun_failed()


def pushed_out_of_view(github, run):
    for _ in range(4):
        github.push_main(checks={"test": "cancelled"})


def rerun_behind_a_commit_that_does_not_run_it(github, run):
    github.push_main(checks={"docs": "success"})
    run.rerun_failed()


@pytest.mark.parametrize(
    "hide", [rerun_behind_a_newer_commit, rerun_behind_a_commit_that_does_not_run_it, pushed_out_of_view]
)
def test_a_failure_that_no_longer_shows_is_cleared_only_by_a_result(github, bot, hide):
    run, pr = github.push_main(checks=BROKEN), github.open_pr(checks=GREEN)
    bot.tick()
    hide(github, run)
    bot.tick()
    assert bot.state(pr) == "waiting-on-main"
    github.push_main(checks=GREEN)
    bot.tick()
    assert pr.merged


def test_a_cancelled_check_does_not_hide_behind_a_tolerated_failure(github, bot):
    nightly = {**GREEN, "nightly": BROKEN["test"]}
    github.push_main(checks={**nightly, "e2e": "success"})
    pr = github.open_pr(checks={**nightly, "e2e": "cancelled"})
    bot.tick()
    assert bot.state(pr) == "rerunning"


def test_a_triager_cannot_call_a_pull_request_a_repair(github, bot):
    github.push_main(checks=BROKEN)
    pr = github.open_pr(checks=BROKEN)
    pr.label("shepherd:fixes-main", by="triager")
    bot.tick()
    assert bot.state(pr) == "waiting-on-main"
