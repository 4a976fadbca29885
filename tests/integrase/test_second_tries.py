"""A failure on the stand-in for GitHub is tried on this box before anyone is blamed."""

import pytest

from squid_bot.clock import MINUTE
from tests.integrase.test_red_main import issues
from tests.support.github.ci import Failed
from tests.support.repository import Repository

GREEN = {"test": "success"}
RED = {"test": Failed(f"##[group]Run sh check.sh\n##[endgroup]\nerror: it broke\n{Failed.log}")}


@pytest.fixture
def bot(bot, github):
    Repository(bot.folder).git("init", "--quiet")
    Repository(bot.folder).git("remote", "add", "origin", str(github.bare.path))
    github.push_main({"check.sh": "if [ -e bad ]; then echo 'error: it broke'; exit 1; fi"}, GREEN)
    bot.configure("verify = 'sh check.sh'")
    bot.clock.sleep(MINUTE)
    return bot


def settle(bot):
    for _ in range(4):
        bot.once()


def test_a_failure_that_passes_here_is_rerun_and_not_fixed(github, bot):
    pr = github.open_pr(checks=RED)
    settle(bot)
    assert (pr.run.attempt, pr.comments, "shepherd:needs-fix" in pr.labels) == (2, [], False)
    pr.run.report(GREEN)
    settle(bot)
    assert pr.merged


def test_a_pass_here_never_stands_for_the_forges_own(github, bot):
    pr = github.open_pr(checks=RED)
    settle(bot)
    pr.run.report(RED)
    settle(bot)
    assert (pr.merged, pr.run.attempt, bot.state(pr)) == (False, 2, "needs-fix")


def test_a_failure_that_shows_here_too_needs_a_fix_and_no_rerun(github, bot):
    pr = github.open_pr({"bad": ""}, checks=RED)
    settle(bot)
    assert (pr.run.attempt, bot.state(pr), len(bot.events("verified"))) == (1, "needs-fix", 1)


def test_a_forks_code_gets_no_second_try_here(github, bot):
    pr = github.open_pr(checks=RED, fork=True, labels=[])
    github.clock.sleep(MINUTE)
    pr.label("shepherd:merge")
    settle(bot)
    assert (bot.state(pr), bot.events("verified")) == ("needs-fix", [])


def test_main_is_not_called_red_for_a_failure_that_passes_here(github, bot):
    run = github.push_main(checks=RED)
    settle(bot)
    assert (run.attempt, issues(github), bot.events("main-red")) == (2, [], [])


def test_main_is_called_red_for_one_that_does_not(github, bot):
    github.push_main({"bad": ""}, RED)
    settle(bot)
    settle(bot)
    assert (len(issues(github)), len(bot.events("main-red"))) == (1, 1)
