"""Only time in which the machine is awake is an agent's."""

import os
import signal

from squid_bot.agents.run_folder import RunFolder
from squid_bot.clock import HOUR, Clock
from squid_bot.fleet.loop_locks import PROMOTER
from squid_bot.store.scorecard import RUN_ENDED
from tests.support.fleet import runs, tick
from tests.support.waiting import eventually

# As after a suspend, the time of day has jumped and the monotonic clock has not.
SUSPEND = """
import os, time
real = time.time
time.time = lambda: real() + 8 * 3600 * os.path.exists(os.path.expanduser("~/slept"))
"""


def booked_seconds(project):
    (ended,) = eventually(lambda: (tick(project, PROMOTER), project.store.ledger.of_kind(RUN_ENDED))[1])
    return ended.data["seconds"]


def test_a_run_that_spans_a_suspend(repo, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(SUSPEND)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    repo.configure(promoter="pass_env = ['PYTHONPATH']")
    repo.queue('touch "$HOME/slept"; echo hi > new.txt')

    seconds = booked_seconds(repo.project())

    (run,) = runs(repo)
    assert seconds < HOUR < run.ended_at - run.started_at


def test_a_run_that_is_lost_to_a_shutdown(repo, tmp_path, monkeypatch):
    repo.configure()
    repo.queue('touch "$HOME/begun"; sleep 600')
    project = repo.project()
    eventually(lambda: (tick(project, PROMOTER), (tmp_path / "home/begun").exists())[1])
    job = RunFolder.of(project.paths, 1).job
    os.kill(job.progress().pid, signal.SIGKILL)
    eventually(lambda: job.state() == "lost")
    now = Clock.now
    monkeypatch.setattr(Clock, "now", lambda clock: now(clock) + 8 * HOUR)

    assert booked_seconds(repo.project()) < HOUR
