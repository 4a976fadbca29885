import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from squid_bot.config.load import load_config
from squid_bot.setup.doctor.examine import examine
from squid_bot.setup.habits import Toolchain, guess_toolchain
from squid_bot.setup.onboarding.init import draft_config, write_config
from tests.conftest import jobs_under
from tests.support.github.world import DRAFT_AWARE
from tests.support.repository import Repository
from tests.support.tools import put_on_path
from tests.support.waiting import eventually

GREEN = {"test": "success", "lint": "success"}


def faults(repo, quick=True):
    return [f"{it.subject}: {it.detail}" for it in examine(repo.project(), quick) if it.status == "fault"]


@pytest.mark.parametrize(
    ("files", "toolchain"),
    [
        ({"pyproject.toml": "[tool.ruff]", "tests/test_a.py": ""}, Toolchain(None, "ruff check .", "pytest -q")),
        ({"src/a/__init__.py": "", "test_a.py": ""}, Toolchain(test="pytest -q -o pythonpath=src")),
        ({"uv.lock": "", "pyproject.toml": "pytest"}, Toolchain("uv sync", None, "uv run pytest -q")),
        ({"Makefile": "test: all\r\n", "go.mod": ""}, Toolchain(None, "go vet ./...", "make test")),
        ({"package.json": '\ufeff{"scripts": {"test": "jest"}}'}, Toolchain("npm install", None, "npm run test")),
        ({"package.json": "[broken"}, Toolchain()),
    ],
)
def test_commands_are_guessed_from_the_files(tmp_path, files, toolchain):
    Repository(tmp_path).write(files)
    assert guess_toolchain(tmp_path) == toolchain


@pytest.mark.parametrize(("is_committed", "setup"), [(True, "test -d node_modules || npm ci"), (False, "npm install")])
def test_init_relies_on_a_lock_file_only_if_a_clean_checkout_has_it(repo, is_committed, setup):
    repo.commit({"package.json": '{"scripts": {"test": "jest"}}'})
    (repo.commit if is_committed else repo.write)({"package-lock.json": "{}"})
    repo.squid("init")
    config = repo.project().config
    assert (config.promoter.setup, config.checks["test"].run) == (setup, "npm run test")


@pytest.mark.parametrize(("runner", "named"), [("tape test/*.js", "npm run test"), ("jest", None)])
def test_init_names_the_tests_for_the_evidence_if_their_runner_would_not_be_found(repo, runner, named):
    repo.commit({"package.json": f'{{"scripts": {{"test": "{runner}"}}}}'})
    repo.squid("init")
    assert repo.project().config.evidence.test == named


def test_init_writes_a_config_that_passes_the_doctor_and_never_overwrites_one(repo, monkeypatch, tmp_path):
    put_on_path(monkeypatch, tmp_path / "bin", gemini=shutil.which("true"))
    repo.commit({"Makefile": "test:\n\ttest -f notes.txt\n"})
    repo.squid("init")
    written = (repo.path / "squid-bot.toml").read_text()
    assert load_config(repo.path / "squid-bot.toml").agent_names == ("gemini",)
    assert "test passed on a clean checkout" in repo.squid("doctor")

    again = repo.run("init")
    assert (again.returncode, (repo.path / "squid-bot.toml").read_text()) == (1, written)


def test_init_on_github_learns_the_checks_from_recent_merges_and_makes_the_labels(repo, github):
    github.start(GREEN)
    for others in ({"coverage": "failure"}, {"coverage": "success", "docs": "success"}, {}):
        github.open_pr(checks={**GREEN, **others}, labels=()).merge()
    project = repo.project()
    write_config(project, draft := draft_config(project))
    shepherd = load_config(draft.path).shepherd
    assert (sorted(shepherd.required_checks), shepherd.ignore_checks) == (["lint", "test"], ())
    assert {"shepherd:merge", "squid:ready", "squid:urgent"} <= set(github.labels)


def test_doctor_finds_a_check_that_passes_only_in_the_working_copy(repo):
    repo.configure("[checks.test]\nrun = 'cat untracked.txt'")
    repo.write({"untracked.txt": ""})
    (fault,) = faults(repo, quick=False)
    assert fault.startswith("plain main: test fails on a clean checkout")


def test_doctor_on_github_finds_misspelt_checks_and_stuck_drafts_and_replays_merges(repo, github):
    repo.commit({".github/workflows/ci.yml": DRAFT_AWARE})
    repo.configure(checks="", more="[shepherd]\nrequired_checks = ['test']")
    github.host(repo, {})
    github.workflow = None
    for results in (GREEN, {"test": "skipped"}):
        github.open_pr(checks=results, labels=()).merge()
    replayed = [it.detail for it in examine(repo.project(), quick=True) if it.subject == "replay"]
    assert replayed == [
        "PR #2 “Change 2” would have been refused: test was skipped",
        "the policy accepts 1 of the last 2 merged PRs",
    ]

    github.protection.checks = ("tests",)
    assert [fault.split(" ")[:2] for fault in faults(repo)] == [
        ["checks:", "tests"],
        ["drafts:", ".github/workflows/ci.yml"],
    ]


def test_doctor_exits_1_on_a_bad_token_and_every_finding_has_a_fix(repo, github, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "wrong")
    assert repo.run("doctor").returncode == 1
    assert all(it.fix for it in examine(repo.project(), quick=True) if it.status != "ok")


def test_the_unit_survives_an_awkward_path(tmp_path):
    repo = Repository.create(tmp_path / '100% "my" $project')
    output = repo.squid("service", "install", "--role", "merger")
    (unit,) = (Path.home() / ".config/systemd/user").iterdir()
    lines = unit.read_text().splitlines()
    assert f'WorkingDirectory={tmp_path}/100%% "my" $project' in lines
    assert {"KillMode=process", "OOMPolicy=continue"} <= set(lines)
    assert ("systemd-analyze accepts" in output) == bool(shutil.which("systemd-analyze"))


def test_the_unit_keeps_the_shells_server_and_slots_but_no_token(repo, github, monkeypatch):
    monkeypatch.setenv("GG_HEAVY_SLOTS", "3")
    unit = repo.squid("service", "install", "--dry-run")
    assert f'"GITHUB_API_URL={os.environ["GITHUB_API_URL"]}"' in unit
    assert ('"GG_HEAVY_SLOTS=3"' in unit, "GH_TOKEN" in unit) == (True, False)


def test_the_service_gets_what_jobs_need_of_the_shell_from_a_private_file(repo, monkeypatch):
    needed = {"ALL_PROXY": "socks5://localhost:1", "CLAUDE_CONFIG_DIR": "/a b", "DB_URL": 'a "$b" \\ `c`'}
    for name, value in {**needed, "GH_TOKEN": "made-up", "UNRELATED": "x"}.items():
        monkeypatch.setenv(name, value)
    repo.configure(promoter="agent = 'claude'\npass_env = ['DB_*']")
    repo.squid("service", "install")
    (unit,), (file,) = (Path.home().glob(f".config/{it}/*") for it in ("systemd/user", "squid-bot"))
    assert (f"EnvironmentFile=-{file}" in unit.read_text(), file.stat().st_mode & 0o077) == (True, 0)
    read = subprocess.check_output(["/bin/sh", "-ac", '. "$0"; /usr/bin/env', file], env={}, text=True)
    variables = dict(line.split("=", 1) for line in read.splitlines())
    assert (needed.items() <= variables.items(), variables.keys() & {"GH_TOKEN", "UNRELATED"}) == (True, set())


def test_init_reaches_github_with_a_socks_proxy_set(repo, github, monkeypatch):
    github.start(GREEN)
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1,localhost")
    repo.squid("init")
    assert "squid:ready" in github.labels


def test_init_finds_an_agent_that_speaks_acp(repo, tmp_path, monkeypatch):
    put_on_path(monkeypatch, tmp_path / "bin", opencode=shutil.which("true"))
    repo.squid("init")
    assert repo.project().config.agent_names == ("opencode",)
    assert "agent opencode" in repo.run("doctor").stdout


def test_completion_completes(tmp_path):
    script = 'eval "$(squid-bot completion bash)"; COMP_WORDS=(squid-bot issue re); COMP_CWORD=2; '
    script += '_squid_bot_completion squid-bot; echo "${COMPREPLY[@]}"'
    assert subprocess.check_output(["bash", "-c", script], env=os.environ, text=True) == "reopen retry\n"


def test_a_feature_branch_is_never_taken_for_the_default_one(tmp_path):
    repo = Repository.create(tmp_path / "project", branch="stable")
    assert repo.project().forge.base_branch == "stable"
    repo.git("checkout", "--quiet", "-b", "feature/x")
    assert "Set `base`" in repo.squid("init")
    assert "cannot tell the default branch" in repo.run("up").stderr


def test_ctrl_c_ends_the_doctors_checks(repo, tmp_path):
    repo.configure(f"[checks.test]\nrun = 'touch {tmp_path}/began; sleep 6000'")
    with repo.start("doctor") as doctor:
        eventually((tmp_path / "began").exists)
        doctor.send_signal(signal.SIGINT)
        doctor.communicate()
    eventually(lambda: not jobs_under(tmp_path))
