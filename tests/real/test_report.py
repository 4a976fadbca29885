"""A month of history through the real command, and the action's own steps."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from squid_bot.clock import DAY
from tests.support.github.server import TOKEN
from tests.support.history import Past, counts_in
from tests.support.tools import tool

ACTION = Path(__file__).parents[2] / "actions" / "fleet-report"
# Taken before each test's environment is emptied, so that pip finds the index that this machine uses.
PIP_SETTINGS = {name: value for name, value in os.environ.items() if re.match(r"PIP_|HOME$|SSL_|\w+_(?i:proxy)$", name)}


def report(*arguments):
    done = subprocess.run(["squid-bot", "report", "--json", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["days"]


def test_a_month_with_a_day_of_2600_runs_equals_the_truth_and_a_refresh_is_cheap(github):
    past = Past(github).fill_days(30, runs=300, merges=30)
    past.fill(past.midnight(9), past.midnight(9) + DAY, runs=2300, merges=100)
    report()
    days = report("--days=31")  # the first spent its budget; one more day, should midnight have passed
    assert max(day["runs"]["total"] for day in days.values()) == 2600
    assert {when: counts_in(day) for when, day in days.items()} == {when: past.days[when].counts() for when in days}
    minutes = sum(day["detail"]["runner_min_est"] for day in days.values())
    assert minutes == pytest.approx(sum(truth.minutes for truth in past.days.values()), rel=0.06)

    before = github.count()
    past.fill(github.now() - DAY // 4, github.now(), runs=75, merges=8)
    days = report()
    assert github.count() - before <= 60
    assert all(counts_in(day) == past.days[when].counts() for when, day in days.items())


def run_action(github, temp, steps=slice(None), **given):
    """As a runner does: inputs reach a step only through its `env`."""
    action = yaml.safe_load((ACTION / "action.yml").read_text())
    inputs = {name: it["default"] for name, it in action["inputs"].items()} | {"repo": github.slug, "token": TOKEN}
    files = {"GITHUB_OUTPUT": temp / "output", "GITHUB_STEP_SUMMARY": temp / "summary"}
    runner = {"PATH": os.environ["PATH"], "GITHUB_API_URL": github.url, "GITHUB_ACTION_PATH": ACTION, **files}
    for step in action["runs"]["steps"][steps]:
        assert "${{" not in step["run"]
        names = {key: re.fullmatch(r"\${{ inputs\.(\S+) }}", it)[1] for key, it in step.get("env", {}).items()}
        env = {key: (inputs | given)[name] for key, name in names.items()} or PIP_SETTINGS
        shell = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(shell, env={**runner, "RUNNER_TEMP": temp, **env}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
    return [path.read_text() for path in files.values()]


def test_the_action_installs_publishes_and_keeps_what_the_box_added(github, repo, tmp_path):
    Past(github.start()).fill_days(3, runs=10, merges=4)
    title = "-x $(touch ran) `touch ran` \"R&D\" <b> 'a' |"
    output, summary = run_action(github, tmp_path, title=title)
    url = f"{github.url}/{github.slug}/raw/dashboard/dashboard.svg"
    assert output == f"dashboard-url={url}\n"
    assert url in summary
    assert "| Merged PRs |" in summary
    assert not list(tmp_path.glob("fleet-report.*/ran"))

    repo.project().store.ledger.add("reverted", 1, "")
    repo.squid("report", "--publish")
    run_action(github, tmp_path, steps=slice(1, None))
    published = json.loads(github.show("metrics.json", "dashboard"))
    assert published["title"] == title
    assert [day["fleet"]["reverts"] for day in published["days"].values() if day["fleet"]] == [1]
    assert "Rework after a merge" in github.show("dashboard.svg", "dashboard")
    assert len(github.subjects("dashboard")) == 3


def test_actionlint_and_shellcheck_accept_the_action_and_its_example(repo):
    shutil.copytree(ACTION, repo.path / "actions" / "fleet-report")
    actionlint, shellcheck = tool("actionlint/env/bin/actionlint"), tool("actionlint/env/bin/shellcheck")

    def lint(workflow):
        repo.write({".github/workflows/dashboard.yml": workflow})
        return repo.run(f"-shellcheck={shellcheck}", program=actionlint)

    example = (ACTION / "example.yml").read_text()
    local = example.replace("OWNER/squid-bot/actions/fleet-report@main", "./actions/fleet-report")
    for result in (lint(example), lint(local), repo.run(*ACTION.glob("*.sh"), program=shellcheck)):
        assert (result.returncode, result.stdout) == (0, "")
    assert '"dais" is not defined' in lint(local.replace("days:", "dais:")).stdout
