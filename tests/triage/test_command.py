"""`ci-digest` as a person runs it."""

import gzip
import json
import subprocess
import sys
from pathlib import Path

import pytest

from squid_bot.config.schema import Config
from squid_bot.triage import classify
from squid_bot.triage.findings import Unreadable
from tests.support.fleet import finish_checks
from tests.triage.logs import job, pytest_log, step

LOG = pytest_log("tests/test_dates.py::test_leap_day[2024]")


def ci_digest(*arguments, log=None):
    if log is not None:
        Path("job.log").write_bytes(log if isinstance(log, bytes) else log.encode())
        arguments = ("--log", "job.log", *arguments)
    return subprocess.run(["ci-digest", *arguments], capture_output=True, text=True)


def test_a_saved_log_needs_no_repository():
    result = ci_digest("--check", "test (3.12)", log=LOG)
    assert result.returncode == 1
    assert result.stdout.splitlines() == [
        "  check: test (3.12) (failure)",
        "  triage: real (code failure)",
        "  failed tests:",
        "    tests/test_dates.py::test_leap_day[2024]",
        "  error:",
        "    assert 28 == 29",
        "  local repro:",
        "    python -m pytest 'tests/test_dates.py::test_leap_day[2024]'",
        "  full log: job.log",
    ]


def test_a_saved_log_is_read_without_the_fleet_or_the_store():
    Path("job.log").write_text(LOG)
    script = "from squid_bot.cli.ci_digest import main; main()"
    command = [sys.executable, "-X", "importtime", "-c", script, "--log", "job.log"]
    imported = subprocess.run(command, capture_output=True, text=True).stderr
    assert "squid_bot.triage.parsers" in imported
    assert [name for name in ("squid_bot.fleet", "squid_bot.store", "httpx", "sqlite3") if name in imported] == []


def test_a_passing_log_exits_0():
    result = ci_digest("--json", log=job(step("pytest", "3 passed", 0)))
    assert (result.returncode, json.loads(result.stdout)) == (0, {"number": None, "head_sha": None, "failed": []})


def test_a_log_that_ends_before_any_failure_is_not_taken_for_a_pass():
    assert "ends before its job did" in ci_digest(log=LOG[:200]).stderr


def test_the_config_and_flaky_apply_to_a_saved_log(monkeypatch):
    Path("squid-bot.toml").write_text('[repro.rules]\n"^int" = "itest {tests}"\n')
    monkeypatch.setenv("FLAKY", "test_other, test_leap_day")
    (found,) = json.loads(ci_digest("--json", "--check", "integration", log=LOG).stdout)["failed"]
    assert (found["triage"], found["repro"]) == ("flake", "itest 'tests/test_dates.py::test_leap_day[2024]'")


@pytest.mark.parametrize(
    ("arguments", "log", "message"),
    [
        ((), b" \n", "job.log: the log is empty"),
        ((), gzip.compress(LOG.encode(), mtime=0), "not text"),
        ((), b'{"message":"Server Error","documentation_url":"","status":"410"}', "expired"),
        (("--log", "gone.log"), None, "gone.log: No such file"),
        (("--log", "."), None, "Is a directory"),
        (("12",), LOG, "Give either"),
    ],
    ids=["empty", "binary", "expired", "missing", "folder", "both"],
)
def test_bad_input_gets_one_clear_line(arguments, log, message):
    result = ci_digest(*arguments, log=log)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert message in result.stderr


def test_a_log_past_the_limit_is_refused_unread():
    with open("huge.log", "wb") as file:
        file.truncate(classify.MAX_BYTES + 1)
    with open("huge.log", "rb") as file:
        with pytest.raises(Unreadable, match="larger than 1 GiB"):
            classify.read_file(file)
        assert file.tell() == 0


def test_a_command_known_to_have_failed_gets_a_failure_whatever_its_log():
    Path("verify.log").touch()
    found = classify.digest_log(Path("verify.log"), "verify", Config())
    assert (found.triage, found.errors, found.url) == ("real", ("the log is empty",), "verify.log")


def test_a_pull_request_on_the_local_forge_is_digested(repo):
    repo.configure("[checks.test]\nrun = 'python \"$PWD/check.py\"'\n")
    repo.commit({"check.py": "pass\n"})
    head = repo.commit_on("topic", {"check.py": "\nint('x')\n"})
    forge = repo.project().forge
    number = forge.open_draft("topic", "Change", "")
    forge.set_draft(number, False)
    finish_checks(forge)

    result = repo.run(number, program="ci-digest")
    assert result.returncode == 1
    assert result.stdout.startswith(f"#{number} HEAD {head[:8]}\n  check: test (failure)\n  triage: real")
    assert "\n    check.py:2: ValueError: invalid literal" in result.stdout
