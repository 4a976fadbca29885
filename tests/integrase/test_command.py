"""`integrase-bot`, outside any checkout, with only a token and a slug."""

import json
import os
import signal
import subprocess
import sys

import pytest

from squid_bot.cli import integrase_bot
from squid_bot.clock import HOUR
from squid_bot.fleet.daemon import Daemon
from squid_bot.fleet.scheduler import Scheduler
from tests.support.github.server import TOKEN
from tests.support.waiting import eventually

GREEN = {"test": "success"}


@pytest.fixture
def run(github, tmp_path, monkeypatch, capsys):
    """Calls the entry point in this process, and gives its exit code, output and errors."""
    github.start(GREEN)
    monkeypatch.delenv("SQUID_BOT_REPO")
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    (tmp_path / "squid-bot.toml").write_text(
        '[repository]\nslug = "acme/widgets"\n[shepherd]\nrequired_checks = ["test"]'
    )

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["integrase-bot", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            integrase_bot.main()
        return ended.value.code, *capsys.readouterr()

    return call


def test_once_merges_and_a_failing_pull_request_is_no_error(github, run):
    green, _ = github.open_pr(checks=GREEN), github.open_pr(checks={"test": "failure"})
    code, output, _ = run("run", "--once")
    assert (code, green.merged, "PR #2 needs-fix: test failed" in output) == (0, True, True)
    assert len([name for name in github.labels if name.startswith("shepherd:")]) == 6


def test_a_dry_run_says_what_would_happen_and_writes_nothing(github, run):
    for details in ({"checks": GREEN}, {"checks": GREEN, "draft": True}, {"checks": {"test": "failure"}}):
        github.open_pr(**details)
    _, output, _ = run("run", "--dry-run")
    assert [line.split()[1] for line in output.splitlines()[1:]] == ["merging", "released", "needs-fix"]
    assert github.count("^(PUT|PATCH|DELETE|POST /repos)|Mark") == 0
    assert json.loads(run("status", "--json")[1])["events"] == []


def test_add_after_and_drop(github, run):
    first, second = github.open_pr(checks={"test": "pending"}, labels=[]), github.open_pr(checks=GREEN, labels=[])
    run("add", "#2", "--after", 1)
    run("add", 1)
    run("run", "--once")
    output = run("status")[1]
    assert output.index("depends on #1, which has not merged") < output.index("Latest events")

    run("drop", 1, 2)
    run("add", 2)
    run("run", "--once")
    assert (first.labels, second.merged) == ([], True)


def test_add_renews_a_label_that_did_not_count(github, run):
    pr = github.open_pr(checks=GREEN, labels=[])
    pr.label("shepherd:merge", by="triager")
    run("add", 1)
    run("run", "--once")
    assert pr.merged


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["add", 1, 9], 2, "no pull request #9"),
        (["add", 1, 2], 2, "no pull request #2"),
        (["add", 1, "--after", 1], 2, "after itself"),
        (["add", 1, "--after", 3], 1, "closed without merging"),
        (["add", 1, 3], 1, "already closed"),
        (["run", "--every", "nan"], 2, "seconds above 0"),
    ],
)
def test_bad_input_changes_nothing(github, run, arguments, code, said):
    pr, _, _ = github.open_pr(labels=[]), github.open_issue(), github.open_pr().close()
    result = run(*arguments)
    assert (result[0], said in result[2], pr.labels) == (code, True, [])


@pytest.mark.parametrize("arguments", [["run"], ["run", "--once"], ["status"]])
@pytest.mark.parametrize(
    ("variable", "value", "said"),
    [
        ("GH_TOKEN", "", "no token for 127.0.0.1; set GH_TOKEN"),
        ("GH_TOKEN", "ghp_expired", "rejects the token from GH_TOKEN"),
        ("GH_TOKEN", "ghp_two\nlines", "characters that no token has"),
        ("SQUID_BOT_REPO", "acme/gadgets", "no repository acme/gadgets that this token can see; correct"),
    ],
)
def test_a_wrong_set_up_is_one_line_with_the_fix(run, monkeypatch, arguments, variable, value, said):
    monkeypatch.setenv(variable, value)
    code, _, error = run(*arguments)
    assert (code, said in error, error.count("\n"), "ghp_" in error) == (3, True, 1, False)


def test_a_missing_permission_is_named(github, run):
    github.open_pr(checks=GREEN)
    github.token.lacks = {"contents=write"}
    for _ in range(2):
        code, _, error = run("run", "--once")
        assert (code, error.endswith("grant it contents=write\n")) == (3, True)


def test_a_token_without_write_access_is_turned_away_at_the_start(github, run):
    github.token.login = "stranger"
    code, _, error = run("run")
    assert (code, "stranger cannot write to acme/widgets" in error) == (3, True)


def test_shepherd_runs_until_it_is_told_to_stop_and_only_one_at_a_time(github, run):
    pr = github.open_pr(checks=GREEN, labels=[])
    with subprocess.Popen(["shepherd", "run"], stdout=subprocess.PIPE, text=True, env=os.environ) as daemon:
        try:
            assert daemon.stdout.readline().startswith("Watching")
            assert "already running" in run("run", "--once")[2]
            run("add", 1)
            eventually(lambda: pr.merged)
        finally:
            daemon.terminate()
        output = daemon.stdout.read()
    assert (daemon.returncode, "PR #1 merged" in output, TOKEN in output) == (0, True, False)


def test_the_daemon_outlives_an_outage_and_asks_once_if_it_lasts(github, bot, clock, monkeypatch):
    pr, ends_at = github.open_pr(checks=GREEN), clock.now() + 2 * HOUR
    github.intercept("", lambda serve: serve() if clock.now() > ends_at else None, times=float("inf"))
    monkeypatch.setattr(Scheduler, "wait", lambda scheduler, _: (scheduler.let_turns_end(60), clock.sleep(60)))
    daemon = Daemon(bot.workspace, ["integrase"], lambda event: setattr(daemon, "stopping", pr.merged))
    daemon.run()
    assert (pr.merged, len(bot.events("asked")), bot.questions) == (True, 1, [])
