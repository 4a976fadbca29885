import os
import subprocess

from squid_bot.clock import DAY
from squid_bot.fleet.chores import Chores
from squid_bot.jobs.job import JOB_TAG
from tests.support.tools import put_on_path

DOCKER = """#!/bin/sh
if [ "$1" = ps ]; then printf 'aaa %s\\nbbb someone-elses\\n' PROJECT; else echo "$@" > "$(dirname "$0")/removed"; fi
"""


def test_a_leftover_worktree_is_saved_before_it_goes(repo):
    project = repo.project()
    worktree = project.runner.worktree(7)
    worktree.create(project.clone.fetch("main"))
    (worktree.path / "unsaved.txt").write_text("precious")
    Chores(project, of_runs=True, of_pulls=False).sweep()
    assert not worktree.path.exists()
    assert project.clone.read("refs/squid/work/issue-7/leftover", "unsaved.txt") == "precious"


def test_a_dead_runs_processes_are_ended_and_no_others(repo):
    project = repo.project()
    tagged = {**os.environ, JOB_TAG: str(project.paths.runs / "1")}
    with subprocess.Popen(["sleep", "600"], env=tagged) as orphan, subprocess.Popen(["sleep", "600"]) as owners:
        Chores(project, of_runs=True, of_pulls=False).sweep()
        orphan.wait()
        assert owners.poll() is None
        owners.kill()


def test_only_old_logs_go(repo):
    project = repo.project()
    for name, age in (("1", 15 * DAY), ("2", 13 * DAY)):
        (project.paths.runs / name).mkdir(parents=True)
        os.utime(project.paths.runs / name, (0, project.clock.now() - age))
    Chores(project, of_runs=True, of_pulls=False).sweep()
    assert os.listdir(project.paths.runs) == ["2"]


def test_only_the_fleets_stale_containers_go(repo, monkeypatch, tmp_path):
    repo.commit({"compose.yaml": ""})
    project = repo.project()
    project.clone.fetch("main")
    (tmp_path / "stand-in").write_text(DOCKER.replace("PROJECT", f"squid-{project.paths.root.name[-8:]}-7"))
    (tmp_path / "stand-in").chmod(0o755)
    put_on_path(monkeypatch, tmp_path / "bin", docker=tmp_path / "stand-in")
    Chores(project, of_runs=True, of_pulls=False).sweep()
    assert (tmp_path / "bin" / "removed").read_text() == "rm --force --volumes aaa\n"
