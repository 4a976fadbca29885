import os
import signal

import pytest

from squid_bot.checks.local_checks import KEEP_RUNS
from squid_bot.errors import Refused, SquidError
from squid_bot.forge.local.forge import LocalForge
from squid_bot.forge.protocol import Stale
from squid_bot.jobs.job import Job
from tests.support.fleet import finish_checks
from tests.support.waiting import eventually

CHECKS = """
[checks.lint]
run = "true"
draft = true
[checks.test]
run = "cat notes.txt; ! grep BAD *.txt"
"""


@pytest.fixture
def forge(repo):
    repo.configure(CHECKS)
    return repo.project().forge


def settle(forge):
    finish_checks(forge)


def results(forge, number):
    settle(forge)
    return {check.name: check.state for check in forge.pull_request(number).checks.checks}


def log_of(forge, number, name):
    return b"".join(forge.ci.job_log(forge.pull_request(number).checks.named(name)[0].job_id)).decode()


def open_ready(repo, forge, files, body=""):
    head = repo.commit_on("topic", files)
    number = forge.open_draft("topic", "Change", body)
    forge.set_draft(number, False)
    return number, head


def test_a_draft_gets_the_cheap_checks_and_a_ready_pull_request_all(repo, forge):
    repo.commit_on("topic", {"new.txt": "BAD"})
    number = forge.open_draft("topic", "Change", "")
    assert results(forge, number) == {"lint": "success", "test": "skipped"}
    forge.set_draft(number, False)
    assert results(forge, number) == {"lint": "success", "test": "failure"}
    assert "new.txt:BAD" in log_of(forge, number, "test")


def test_checks_see_main_plus_the_pull_request_and_no_uncommitted_work(repo, forge):
    number, _ = open_ready(repo, forge, {"new.txt": "fine"})
    repo.commit({"notes.txt": "newer main\n"})
    repo.write({"notes.txt": "BAD and unsaved\n"})
    assert results(forge, number)["test"] == "success"
    assert "newer main" in log_of(forge, number, "test")


def test_a_rerun_repeats_only_what_failed_on_the_commit_first_tested(repo, forge):
    number, _ = open_ready(repo, forge, {"new.txt": "BAD"})
    settle(forge)
    repo.commit({"notes.txt": "newer main\n"})
    run = forge.pull_request(number).checks.runs[0]
    forge.ci.rerun_failed(run.id)
    with pytest.raises(Refused, match="still going"):
        forge.ci.rerun_failed(run.id)
    settle(forge)
    assert [(job.name, job.attempt) for job in forge.ci.jobs(run.id)] == [("lint", 1), ("test", 1), ("test", 2)]
    assert "newer main" not in log_of(forge, number, "test")


def test_a_check_has_a_time_limit(repo):
    repo.configure("[checks.slow]\nrun = 'sleep 600'\ntimeout_seconds = 0.1")
    forge = repo.project().forge
    settle(forge)
    assert forge.snapshot().base.commits[0].checks[0].conclusion == "timed_out"


def test_a_failed_setup_fails_the_checks_with_its_log(repo):
    repo.configure(CHECKS, promoter="setup = 'echo no such package; exit 1'")
    forge = repo.project().forge
    number, _ = open_ready(repo, forge, {"new.txt": "fine"})
    assert results(forge, number) == {"lint": "failure", "test": "failure"}
    assert "no such package" in log_of(forge, number, "test")


def test_a_killed_check_is_cancelled_not_failed(repo):
    repo.configure("[checks.slow]\nrun = 'sleep 600'")
    project = repo.project()
    project.local_checks.take_turn(project.heads_on_the_local_forge())
    os.kill(eventually(Job(project.paths.checks / "1.1").progress).pid, signal.SIGKILL)
    settle(project.forge)
    assert project.forge.snapshot().base.commits[0].checks[0].state == "cancelled"


def test_a_merge_squashes_closes_the_issue_and_has_main_checked(repo, forge):
    issue = forge.create_issue("Add", "", [])
    repo.commit_on("topic", {"first.txt": "1"})
    number, head = open_ready(repo, forge, {"second.txt": "2"}, f"Closes #{issue}")
    forge.merge(number, head, forge.snapshot().base.tip, "squash", "Add both", "")
    settle(forge)
    assert repo.subjects() == ["Add both", "Configure", "Start"]
    assert (repo.path / "second.txt").read_text() == "2"
    assert (forge.state_of(number), forge.state_of(issue)) == ("merged", "closed")
    assert [check.state for check in forge.snapshot().base.commits[0].checks] == ["success", "success"]


def test_a_merge_is_pinned_to_the_judged_head(repo, forge):
    number, judged = open_ready(repo, forge, {"new.txt": "fine"})
    repo.commit_on("topic", {"new.txt": "slipped in"})
    with pytest.raises(Stale):
        forge.merge(number, judged, forge.snapshot().base.tip, "squash", "Change", "")


def test_a_conflict_makes_it_unmergeable(repo, forge):
    number, _ = open_ready(repo, forge, {"notes.txt": "theirs\n"})
    repo.commit({"notes.txt": "ours\n"})
    assert (forge.pull_request(number).mergeable, results(forge, number)) == (False, {})


@pytest.mark.parametrize("unsaved", ["edited", "deleted", "untracked", "ignored"])
def test_a_merge_never_touches_uncommitted_work(repo, forge, unsaved):
    name = "notes.txt" if unsaved in ("edited", "deleted") else "new.txt"
    number, head = open_ready(repo, forge, {name: "theirs\n"})
    repo.write({name: "mine\n", ".git/info/exclude": name if unsaved == "ignored" else ""})
    if unsaved == "deleted":
        (repo.path / name).unlink()
    with pytest.raises(SquidError, match=name):
        forge.merge(number, head, forge.snapshot().base.tip, "squash", "Change", "")
    assert not (repo.path / name).exists() if unsaved == "deleted" else (repo.path / name).read_text() == "mine\n"
    assert forge.state_of(number) == "open"


def test_main_moves_while_the_owner_is_on_another_branch_and_no_hook_runs(repo, forge):
    number, head = open_ready(repo, forge, {"notes.txt": "theirs\n"})
    repo.git("switch", "--quiet", "--create", "mine")
    repo.write({"notes.txt": "mine\n", ".git/hooks/reference-transaction": "#!/bin/sh\nexit 1\n"})
    (repo.path / ".git/hooks/reference-transaction").chmod(0o755)
    forge.merge(number, head, forge.snapshot().base.tip, "squash", "Change", "")
    assert (repo.show("notes.txt", "main"), (repo.path / "notes.txt").read_text()) == ("theirs", "mine\n")


def test_a_crash_after_main_moved_still_counts_as_one_merge(repo, forge, monkeypatch):
    number, head = open_ready(repo, forge, {"new.txt": "fine"})
    with monkeypatch.context() as patch:
        patch.setattr(LocalForge, "_conclude_merge", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            forge.merge(number, head, forge.snapshot().base.tip, "squash", "Change", "")
    with pytest.raises(Refused, match="already merged"):
        repo.project().forge.merge(number, head, repo.project().forge.snapshot().base.tip, "squash", "Change", "")
    assert repo.subjects().count("Change") == 1


def test_only_its_own_merge_of_main_is_a_branch_update(repo, forge):
    number, old = open_ready(repo, forge, {"new.txt": "fine"})
    repo.commit({"other.txt": "main"})
    forge.update_branch(number, old)
    updated = forge.pull_request(number).head
    assert forge.is_branch_update(old, updated)
    repo.commit_on("topic", {"new.txt": "more"})
    assert not forge.is_branch_update(updated, forge.pull_request(number).head)


def test_old_runs_are_forgotten_unless_their_commit_is_still_judged(repo, clock):
    repo.configure(CHECKS)
    forge = repo.project(clock).forge
    number, _ = open_ready(repo, forge, {"new.txt": "one"})
    settle(forge)
    head = repo.commit_on("topic", {"new.txt": "two"})
    settle(forge)
    assert len(forge.ci.workflow_runs(0, clock.now() + 1)) == 3

    clock.sleep(KEEP_RUNS + 1)

    assert results(forge, number) == {"lint": "success", "test": "success"}
    assert {run.head for run in forge.ci.workflow_runs(0, clock.now())} == {head, repo.git("rev-parse", "main")}
