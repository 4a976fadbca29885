"""What users' scripts rely on, and what no other test would notice the loss of."""

import json
import os
import pty
import subprocess

import pytest
from click.testing import CliRunner

from squid_bot.cli.main import command
from squid_bot.config.load import load_config
from squid_bot.config.supervisor import load_host_settings
from tests.support.fleet import runs, settle
from tests.support.repository import Repository

REPORTS = (
    *("status", "why 1", "why 2", "logs 1", "inbox", "doctor --quick", "handoff show", "lesson list"),
    *("issue list", "issue show 1", "pr list", "pr show 2", "pr diff 2", "ci-digest 2", "flake-history"),
    *("integrase-bot status", "shepherd status", "promoter-bot queue", "promoter-bot scorecard", "comms-bot digest"),
)


def invoke(line):
    return CliRunner().invoke(command, line.split(), catch_exceptions=False).stdout


def test_every_report_has_json(repo, monkeypatch):
    repo.configure(promoter="max_fix_runs = 0")
    repo.queue("echo BAD > new.txt")
    settle(repo)
    monkeypatch.chdir(repo.path)
    reports = {line: json.loads(invoke(f"{line} --json")) for line in REPORTS}

    status, (failure,) = reports["status"], reports["ci-digest 2"]["failed"]
    assert {"box", "paused", "workers", "queue", "prs", "questions"} <= status.keys()
    assert {"number", "state", "reason"} <= status["queue"][0].keys() & status["prs"][0].keys()
    assert {"id", "question", "choices"} <= status["questions"][0].keys()
    assert {"check", "conclusion", "url", "run_id", "job_id", "triage", "reason", "tests", "errors", "repro"} <= set(
        failure
    )


def test_a_dry_run_writes_nothing_to_github_and_starts_no_agent(repo, github, monkeypatch):
    repo.configure(checks="")
    github.host(repo, {"test": "true"})
    github.open_issue(labels=["squid:ready"])
    github.open_pr()
    monkeypatch.chdir(repo.path)
    for loop in ("up", "run", "promoter-bot tick", "promoter-bot run"):
        assert "#2" in invoke(f"{loop} --dry-run")
    assert (github.count("^(PUT|PATCH|DELETE|POST /repos|POST /graphql (Mark|Unlabel|Enqueue))"), runs(repo)) == (0, [])


@pytest.mark.parametrize("prefix", ["CI_SHEPHERD", "INTEGRASE"])
def test_the_older_spellings_of_variables(tmp_path, monkeypatch, prefix):
    variables = {"GG_LOCK_DIR": tmp_path, "GG_HEAVY_SLOTS": 3, f"{prefix}_MAX_FIXERS": 5, f"{prefix}_MAX_IN_FLIGHT": 7}
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    host, shepherd = load_host_settings(None), load_config(None).shepherd
    assert (host.lock_dir, host.heavy_slots, shepherd.max_fixers, shepherd.max_in_flight) == (str(tmp_path), 3, 5, 7)


@pytest.mark.parametrize("variable", ["SQUID_BOT_STATE", "CI_SHEPHERD_STATE"])
def test_a_chosen_database_belongs_to_one_repository(repo, tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, str(tmp_path / "shepherd.json"))
    assert repo.project().store.database.path == tmp_path / "shepherd.db"
    assert Repository.create(tmp_path / "other").run("inbox").returncode == 2


@pytest.mark.parametrize(("variables", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_on_a_terminal(repo, variables, coloured):
    screen, terminal = pty.openpty()
    subprocess.run(["squid-bot", "status"], cwd=repo.path, stdout=terminal, env={**os.environ, **variables}, check=True)
    os.close(terminal)
    assert (b"\x1b[" in os.read(screen, 65536)) == coloured
    os.close(screen)
