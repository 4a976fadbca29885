"""The logs that a fix run is handed."""

import json

import pytest

from squid_bot.jobs.sandbox import landlock
from squid_bot.promoter.failure_logs import MOST_BYTES, handed_logs
from squid_bot.store.work import Task
from tests.support.fleet import brief_of, runs, settle

SECRET = "ghp_" + "Dummy0" * 6


def failed_at(*logs):
    failed = [{"check": "test", "conclusion": "failure", "triage": "real", "reason": "", "url": str(it)} for it in logs]
    return Task("fix", json.dumps({"number": 2, "head_sha": "head", "failed": failed}), f"  full log: {logs[0]}")


@pytest.mark.skipif(bool(landlock.why_unavailable()), reason="needs Landlock")
def test_a_confined_agent_can_read_the_log_that_its_brief_names(repo):
    checks = "[checks.test]\nrun = 'echo the answer is 42; seq 500; ! grep -rn BAD --include=*.txt .'"
    repo.configure(checks, "sandbox = 'required'")
    repo.queue('grep ^the.answer "$(dirname "$SQUID_BOT_BRIEF")/failed.log" > new.txt || echo BAD > new.txt')
    settle(repo)

    assert repo.show("new.txt") == "the answer is 42"
    assert "full log: failed.log" in brief_of(repo, runs(repo)[-1])


def test_a_long_log_keeps_its_end_and_no_secret(tmp_path):
    (tmp_path / "check.log").write_text("noise\n" * MOST_BYTES + f"{SECRET}\nthe cause\n")
    _, inputs = handed_logs(failed_at(tmp_path / "check.log"), tmp_path)

    (log,) = inputs.values()
    assert (log.endswith("the cause\n"), SECRET in log, len(log) < MOST_BYTES + 100) == (True, False, True)


def test_a_status_cannot_name_another_file_as_its_log(tmp_path):
    checks, private = tmp_path / "checks", tmp_path / "private.txt"
    checks.mkdir()
    private.write_text("private")
    (checks / "link.log").symlink_to(private)
    task = failed_at(private, checks / "../private.txt", checks / "link.log", checks / "gone.log", f"{checks}/\0")

    assert handed_logs(task, checks) == (task.report, {})
