"""Pull requests that are green alone, screened with a real `verify` against the stand-in for GitHub."""

import pytest

from squid_bot.clock import DAY, MINUTE
from tests.integrase.test_red_main import issues
from tests.support.github.ci import Run
from tests.support.repository import CALM_BOX, Repository
from tests.support.waiting import eventually

GREEN = {"test": "success"}
# Each name that a file in calls/ holds must be a line of defined.txt.
CHECK = """
for name in $(cat calls/*); do
    grep -qx $name defined.txt || { echo "error: $name is not defined"; exit 1; }
done
"""
RENAME, CALLER = {"defined.txt": "compute_sum\n"}, {"calls/new": "compute_total\n"}


@pytest.fixture
def bot(bot, github, monkeypatch):
    Repository(bot.folder).git("init", "--quiet")
    Repository(bot.folder).git("remote", "add", "origin", str(github.bare.path))
    github.push_main({"check.sh": CHECK, "defined.txt": "compute_total\n", "calls/none": ""}, GREEN)
    bot.configure("verify = 'sh check.sh'")
    bot.clock.sleep(MINUTE)
    return bot


def move_main(github, files=None):
    github.clock.sleep(MINUTE)
    github.push_main(files, GREEN)


def settle(bot):
    bot.once()
    bot.tick()


def test_a_pull_request_tested_on_mains_tip_needs_no_screening(github, bot):
    pr = github.open_pr(checks=GREEN)
    settle(bot)
    assert (pr.merged, bot.events("verified")) == (True, [])


def test_a_caller_of_a_renamed_function_does_not_land(github, bot):
    prs = [github.open_pr(files, checks=GREEN) for files in (RENAME, None, CALLER, None)]
    heads = [pr.head for pr in prs]
    settle(bot)
    rename, _, caller, _ = prs
    assert [pr.merged for pr in prs] == [True, True, False, True]
    assert "shepherd:needs-fix" in caller.labels
    assert f"most likely collides with {rename.merge_commit[:8]}" in caller.comments[0].body
    assert "compute_total is not defined" in caller.comments[0].body
    assert [pr.head for pr in prs] == heads  # nothing was pushed, so no CI restarted

    caller.push({"calls/new": "compute_sum\n"}, GREEN)
    settle(bot)
    assert caller.merged


def test_one_trial_clears_a_whole_batch(github, bot):
    prs = [github.open_pr(checks=GREEN) for _ in range(4)]
    move_main(github)
    settle(bot)
    assert all(pr.merged for pr in prs)
    assert bot.events("verified") == ["verify passed on main plus #1, #2, #3, #4"]


def test_a_second_batch_runs_beside_the_first_where_there_is_a_slot(github, bot, tmp_path):
    waiting = f"while [ ! -e {tmp_path}/go ]; do sleep 0.05; done"
    bot.configure(f"verify = '{waiting}'", box=f"[supervisor]\nheavy_slots = 2\n{CALM_BOX}")
    prs = [github.open_pr(checks={"test": state}) for state in ("success", "success", "pending", "pending")]
    move_main(github)
    bot.tick(2)
    for pr in prs[2:]:
        pr.run.report(GREEN)
    bot.tick(2)
    (tmp_path / "go").touch()
    eventually(lambda: (bot.integrase.screener.collect(), len(bot.events("verified")) == 2)[1])
    assert sorted(bot.events("verified")) == [f"verify passed on main plus #1, #2{more}" for more in ("", ", #3, #4")]
    settle(bot)
    assert ([pr.merged for pr in prs], len(bot.events("verified"))) == ([True] * 4, 2)


def test_it_starts_over_when_main_moves_and_meanwhile_the_pass_goes_on(github, bot):
    caller = github.open_pr(CALLER, checks=GREEN)
    move_main(github)
    bot.tick()
    failing = github.open_pr(checks={"test": "failure"})
    move_main(github, RENAME)
    bot.tick()
    assert "shepherd:needs-fix" in failing.labels
    settle(bot)
    assert (caller.merged, bot.state(caller)) == (False, "needs-fix")


def test_a_member_that_is_held_after_the_trial_does_not_let_the_others_through_on_it(github, bot):
    needs, provides = (
        github.open_pr({"calls/new": "other\n"}, checks=GREEN),
        github.open_pr({"defined.txt": "other\n"}, checks=GREEN),
    )
    move_main(github)
    bot.tick()
    eventually(lambda: (bot.integrase.screener.collect(), bot.events("verified"))[1])
    provides.label("shepherd:hold")
    settle(bot)
    assert (needs.merged, provides.merged) == (False, False)


def test_a_verify_that_fails_on_main_alone_blames_no_pull_request_and_the_repair_gets_through(github, bot):
    pr = github.open_pr(checks=GREEN)
    move_main(github, {"calls/broken": "missing\n"})
    settle(bot)
    assert (bot.state(pr), len(bot.events("main-red")), len(bot.events("repair"))) == ("waiting-on-main", 1, 1)

    github.clock.sleep(MINUTE)
    github.open_pr({"calls/broken": ""}, checks=GREEN, labels=["shepherd:merge", "shepherd:fixes-main"])
    settle(bot)
    github.run_on_main(GREEN)
    settle(bot)
    settle(bot)
    assert (pr.merged, len(bot.events("main-green"))) == (True, 1)


def test_a_verify_that_cannot_run_is_unknown_and_not_red(github, bot):
    bot.configure("verify = 'no-such-program'")
    pr = github.open_pr(checks=GREEN)
    move_main(github)
    settle(bot)
    assert (pr.merged, pr.labels, bot.events("main-red")) == (False, ["shepherd:merge"], [])
    assert "verify cannot run here" in bot.questions[0].context


def test_only_approved_heads_run_here_and_a_forks_only_if_allowed(github, bot):
    bot.configure("verify = 'test -z \"$GH_TOKEN\"'")
    fork, unapproved = github.open_pr(checks=GREEN, fork=True, labels=[]), github.open_pr(checks=GREEN, labels=[])
    move_main(github)
    fork.label("shepherd:merge")
    unapproved.label("shepherd:merge", by="triager")
    settle(bot)
    assert (bot.events("verified"), "verify_forks" in bot.verdict(fork)) == ([], True)

    bot.configure("verify = 'test -z \"$GH_TOKEN\"'\nverify_forks = true")
    settle(bot)
    assert bot.events("verified") == ["verify passed on main plus #1"]


def test_run_once_waits_for_the_screening(github, bot):
    pr = github.open_pr(checks=GREEN)
    move_main(github)
    assert Repository(bot.folder).run("run", "--once", program="integrase-bot").returncode == 0
    assert pr.merged


def test_a_repair_of_what_only_verify_sees_is_not_followed_by_a_second(github, bot):
    github.open_pr(checks=GREEN)
    move_main(github, {"calls/broken": "missing\n"})
    settle(bot)
    (issue,) = issues(github)

    github.clock.sleep(60)
    labels = ["shepherd:merge", "shepherd:fixes-main"]
    github.open_pr({"calls/broken": ""}, checks=GREEN, labels=labels, body=f"Closes #{issue.number}")
    settle(bot)
    assert len(issues(github)) == 1, bot.events("repair")


def test_the_commit_that_broke_only_verify_is_named(github, bot):
    bot.tick()
    github.open_pr(checks=GREEN)
    move_main(github, {"calls/broken": "missing\n"})
    settle(bot)
    (issue,) = eventually(lambda: (bot.tick(), issues(github))[1])
    assert "This commit broke it" in issue.body


def test_approving_a_blamed_head_again_verifies_it_again(github, bot, tmp_path):
    bot.configure(f"verify = 'test ! -e new.txt || test -e {tmp_path}/mended'")
    pr = github.open_pr({"new.txt": "x"}, checks=GREEN)
    move_main(github)
    settle(bot)
    assert bot.state(pr) == "needs-fix"

    (tmp_path / "mended").touch()
    github.clock.sleep(60)
    pr.unlabel("shepherd:merge")
    pr.label("shepherd:merge")
    github.clock.sleep(60)
    settle(bot)
    assert pr.merged, bot.events("verified")


def test_a_tip_that_was_checked_long_ago_on_another_branch_is_still_news(github, bot, clock):
    rename = github.bare.commit_files(github.bare.tip("main"), RENAME, "Rename")
    Run(github, rename, "topic", event="push").report(GREEN)
    clock.sleep(MINUTE)
    caller = github.open_pr(CALLER, checks=GREEN)
    clock.sleep(MINUTE)
    github.bare.move("main", rename)
    settle(bot)
    assert bot.state(caller) == "needs-fix"

    bot.tick(after=4 * DAY)
    assert [question.number for question in bot.questions] == [caller.number]
