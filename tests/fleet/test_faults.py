"""A fault or a hang stays with its subject."""

import os
import signal
import threading
import time

import pytest

from squid_bot.agents.local_runner import LocalRunner
from squid_bot.fleet import scheduler, setbacks
from squid_bot.fleet.daemon import Daemon
from squid_bot.forge.local.forge import LocalForge
from squid_bot.git import command
from squid_bot.git.clone import Clone
from squid_bot.integrase import effects
from tests.support.fleet import BOTH, files_on, only_question, runs, settle
from tests.support.tools import put_on_path
from tests.support.waiting import eventually

OUTSIDE = {
    LocalForge: "issue pull_request find_pull_request open_draft add_label comments set_draft snapshot merge",
    Clone: "fetch remote_tip push delete_remote_branch",
    LocalRunner: "start state collect",
}
CALLS = [(owner, name) for owner, names in OUTSIDE.items() for name in names.split()]


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(setbacks, "FIRST_BACKOFF_SECONDS", 0.05)
    monkeypatch.setattr(setbacks, "LONGEST_TURN_SECONDS", 2)
    monkeypatch.setattr(scheduler, "SLOW_SECONDS", 1)
    monkeypatch.setattr(effects, "COURTESY_SECONDS", 0.3)
    monkeypatch.setattr("squid_bot.fleet.daemon.FAREWELL_SECONDS", 0)


def three_issues(repo):
    repo.configure(promoter="max_workers = 3", more="[supervisor]\nheavy_slots = 4")
    for name in "abc":
        repo.queue(f"echo {name} > {name}.txt", title=name)


def inject(monkeypatch, repo, owner, name, harm):
    """Into this call, whenever it is made in a turn of issue 1 or of its pull request."""
    store, real = repo.project().store, getattr(owner, name)

    def harmed(*arguments, **options):
        subject = threading.current_thread().name
        if subject == "issue #1" or (subject.startswith("PR") and subject == f"PR #{store.items.get(1).pr}"):
            harm()
        return real(*arguments, **options)

    monkeypatch.setattr(owner, name, harmed)


def run_until_asked(repo):
    """Until the other two have merged and the owner has a question about a setback."""
    daemon = Daemon(repo.project(), BOTH, lambda event: None)
    thread = threading.Thread(target=daemon.run)
    thread.start()
    try:
        store = repo.project().store
        eventually(lambda: all((item := store.items.get(number)) and item.state == "merged" for number in (2, 3)))
        return eventually(lambda: [it for it in store.questions.open() if it.number in (1, store.items.get(1).pr)])
    finally:
        daemon.stopping = True
        thread.join()


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize(("owner", "name"), CALLS, ids=[name for _, name in CALLS])
def test_an_exception_in_any_outside_call_costs_one_question_and_no_other_merge(repo, monkeypatch, owner, name):
    three_issues(repo)
    inject(monkeypatch, repo, owner, name, lambda: 1 / 0)
    (question,) = run_until_asked(repo)
    assert ("ZeroDivisionError" in question.context, {"b.txt", "c.txt"} <= files_on(repo)) == (True, True)


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize(("owner", "name"), CALLS, ids=[name for _, name in CALLS])
def test_a_hang_in_any_outside_call_costs_one_question_and_no_other_merge(repo, monkeypatch, owner, name):
    over = threading.Event()

    def hang():
        # A merge that may yet take effect keeps others from merging, until the call's time limit ends it.
        over.wait(0.5 if name == "merge" else None)
        raise command.GitError("it did not finish in time")

    three_issues(repo)
    inject(monkeypatch, repo, owner, name, hang)
    try:
        assert len(run_until_asked(repo)) == 1
        assert {"b.txt", "c.txt"} <= files_on(repo)
    finally:
        over.set()


@pytest.fixture
def hanging_push(repo, monkeypatch, tmp_path):
    """A real git, whose push of issue 1's branch never ends. The file holds the id of each that is hanging."""
    script = (
        f'case "$*" in *push*squid/issue-1) echo $$ >> {tmp_path}/hung; exec sleep 600;; esac; exec /usr/bin/git "$@"'
    )
    (tmp_path / "slow-git").write_text(f"#!/bin/sh\n{script}\n")
    (tmp_path / "slow-git").chmod(0o755)
    put_on_path(monkeypatch, tmp_path / "slow-bin", git=tmp_path / "slow-git")
    three_issues(repo)
    return tmp_path / "hung"


def test_while_a_push_hangs_the_rest_merge_queries_answer_and_term_ends_up(repo, hanging_push):
    up = repo.start("up")
    eventually(lambda: hanging_push.exists() and {"b.txt", "c.txt"} <= files_on(repo))
    eventually(lambda: "issue #1 has been busy since" in repo.squid("status"))
    assert repo.run("why", 1).returncode == repo.run("pr", "list").returncode == 0
    up.terminate()
    assert "Stopped." in up.communicate(timeout=10)[0]
    eventually(lambda: not os.path.exists(f"/proc/{hanging_push.read_text().split()[0]}/fd/0"))


@pytest.mark.usefixtures("quickly")
def test_a_push_is_ended_at_its_time_limit(repo, monkeypatch, hanging_push):
    monkeypatch.setattr(setbacks, "LONGEST_TURN_SECONDS", 600)
    real = command.run_program
    monkeypatch.setattr(
        command,
        "run_program",
        lambda argv, seconds, *a, **k: real(argv, 0.2 if argv[-1].endswith("issue-1") else seconds, *a, **k),
    )
    settle(repo)
    assert "git push did not finish" in only_question(repo).context


@pytest.mark.usefixtures("quickly")
def test_issues_that_fail_alike_share_a_question_and_try_again_frees_them_all(repo, monkeypatch):
    three_issues(repo)
    with monkeypatch.context() as patched:
        patched.setattr(LocalRunner, "start", lambda *_: 1 / 0)
        settle(repo)
    assert runs(repo) == []
    repo.squid("answer", only_question(repo).id, "retry")
    settle(repo)
    assert {"a.txt", "b.txt", "c.txt"} <= files_on(repo)


@pytest.mark.usefixtures("quickly")
@pytest.mark.parametrize("cure", [("answer", 1, "drop"), ("issue", "close", 1)])
def test_an_issue_whose_run_cannot_be_collected_can_still_be_dropped(repo, monkeypatch, cure):
    repo.configure()
    repo.queue("echo hi > new.txt")
    monkeypatch.setattr(LocalRunner, "collect", lambda *_: 1 / 0)
    settle(repo)
    repo.squid(*cure)
    settle(repo)
    store = repo.project().store
    assert (store.items.get(1).state, store.questions.live()) == ("dropped", {})


def test_status_says_when_the_daemon_has_not_been_heard_from(repo):
    repo.configure()
    up, paths = repo.start("up"), repo.project().paths
    eventually(lambda: repo.json("status")["running"] == ["promoter", "integrase"])
    assert "heard from" not in repo.squid("status")
    up.send_signal(signal.SIGSTOP)
    eventually(lambda: ") T " in open(f"/proc/{up.pid}/stat").read())  # noqa: SIM115
    os.utime(paths.loop_lock("promoter"), (0, time.time() - 300))
    assert "has not been heard from for 5 min" in repo.squid("status")
    up.kill()
    up.communicate()
