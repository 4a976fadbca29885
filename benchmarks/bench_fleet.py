"""Does the fleet keep its workers busy, and is it cheap when idle? Real `up`, git and checks, with one heavy slot."""

import os
import random
import statistics
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import psutil

from squid_bot.agents.run_folder import RunFolder
from squid_bot.agents.run_job import AGENT_STEP
from tests.support.repository import SCRIPTED_EDITOR, Repository
from tests.support.waiting import eventually

WORKERS, ISSUES, IDLE_SECONDS = 3, 15, 30
RUN_SECONDS = (12, 20)  # the agents wait, as they do on a model; real runs last minutes
CONFIG = f"""
[promoter]
max_workers = {WORKERS}
ramp_seconds = 0
sandbox = "off"
[supervisor]
heavy_slots = 1
[checks.lint]
run = "ruff check --select F ."
draft = true
[checks.test]
run = "pytest -q"
{SCRIPTED_EDITOR}
"""


def editing_spans(repo):
    project = repo.project()
    steps = [RunFolder.of(project.paths, run.id).job.progress().step(AGENT_STEP) for run in project.store.runs.all()]
    return sorted((step.started_at, step.ended_at) for step in steps)


def busy_fleet(repo):
    """The gaps between one editor's end and the next one's start, and the workers' use while work was queued."""
    chance = random.Random(1)
    eventually(lambda: repo.run("box-status", "--require", "green").returncode == 0)  # after an earlier benchmark
    for n in range(ISSUES):
        repo.queue(f"sleep {chance.uniform(*RUN_SECONDS):.1f}; echo 'def test_it(): assert {n} < 99' > test_{n}.py")
    repo.up()
    assert len(repo.subjects()) == ISSUES + 2, "not every issue merged"
    spans = editing_spans(repo)
    starts, ends = [start for start, _ in spans], sorted(end for _, end in spans)
    worked = sum(min(end, starts[-1]) - start for start, end in spans)
    gaps = [start - end for end, start in zip(ends, starts[WORKERS:], strict=False)]
    return gaps, worked / (WORKERS * (starts[-1] - starts[0]))


def idle_fleet(repo):
    """The share of a core that it and its children use, and its memory in MB."""
    up = repo.start("up")
    try:
        process = psutil.Process(up.pid)
        time.sleep(5)
        before = sum(process.cpu_times()[:4])
        time.sleep(IDLE_SECONDS)
        return (sum(process.cpu_times()[:4]) - before) / IDLE_SECONDS, process.memory_info().rss / 1e6
    finally:
        up.terminate()
        up.communicate()


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(SQUID_BOT_HOME=f"{folder}/state", PATH=f"{sysconfig.get_path('scripts')}:{os.defpath}")
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        repo = Repository.create(Path(folder, "project"))
        repo.commit({"squid-bot.toml": CONFIG, "test_start.py": "def test_it(): assert True\n"})
        gaps, use = busy_fleet(repo)
        core_share, megabytes = idle_fleet(repo)
    results = [
        (f"a worker is replaced in {statistics.median(gaps):.2f} s, at worst {max(gaps):.2f} s", "2 s", max(gaps) <= 2),
        (f"workers are {use:.1%} used while work is queued", "90%", use >= 0.9),
        (f"an idle up uses {core_share:.2%} of a core", "1%", core_share < 0.01),
        (f"an idle up uses {megabytes:.0f} MB", "80 MB", megabytes < 80),
    ]
    for measured, target, met in results:
        print(f"{'ok    ' if met else 'MISSED'} {measured} (target {target})")
    return int(not all(met for *_, met in results))


if __name__ == "__main__":
    sys.exit(main())
