import os
import signal

import psutil
import pytest

from squid_bot.jobs.job import Job, JobSpec, Step
from tests.support.waiting import eventually


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path / "state" / "repository" / "runs" / "1")


def start(job, *steps):
    job.start(JobSpec("test", os.getcwd(), steps, bell=str(job.folder / "bell")), os.environ)


def step(script, role="work", timeout=600):
    return Step(script, ("sh", "-c", script), "output.log", timeout, role=role)


def finished(job):
    eventually(lambda: job.state() == "finished")
    return [(result.status, result.exit_code) for result in job.progress().steps]


def pid_in(path):
    return int(eventually(lambda: path.exists() and path.read_text().strip()))


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_job_starts_once_however_often_it_is_asked_to(job):
    for _ in range(3):
        start(job, step("echo ran; exit 3"))
    assert finished(job) == [("exited", 3)]
    assert (job.folder / "output.log").read_text() == "ran\n"


def test_a_failed_preparation_skips_the_work_but_not_the_clean_up(job):
    start(job, step("exit 1", "prepare"), step("echo work"), step("echo clean", "clean_up"))
    finished(job)
    assert (job.folder / "output.log").read_text() == "clean\n"


def test_a_step_past_its_time_limit_is_ended(job):
    start(job, step("sleep 600", timeout=0.1))
    assert finished(job) == [("timed_out", 124)]


def test_a_daemon_that_hides_is_ended_with_its_job(job, tmp_path):
    start(job, step("setsid env -i sleep 600 & echo $! > pid"))
    finished(job)
    assert is_gone(pid_in(tmp_path / "pid"))


def test_a_stopped_job_cleans_up(job, tmp_path):
    start(job, step("echo $$ > pid; sleep 600"), step("true", "clean_up"))
    pid_in(tmp_path / "pid")
    job.ask_to_stop()
    assert finished(job) == [("killed", 143), ("exited", 0)]


def test_a_killed_job_is_lost_and_its_processes_can_be_swept(job, tmp_path):
    start(job, step("echo $$ > pid; exec sleep 600"))
    orphan = pid_in(tmp_path / "pid")
    os.kill(job.progress().pid, signal.SIGKILL)
    eventually(lambda: job.state() == "lost")
    job.sweep()
    assert is_gone(orphan)


def test_what_a_prepared_server_starts_is_spared_until_the_job_ends(job, tmp_path):
    server = "(until [ -f go ]; do sleep 0.02; done; sleep 600 & echo $! > pid; wait) &"
    start(
        job,
        step(server, "prepare"),
        step("touch go; until [ -s pid ]; do sleep 0.02; done"),
        step("kill -0 $(cat pid)"),
    )
    assert finished(job) == [("exited", 0)] * 3
    assert is_gone(pid_in(tmp_path / "pid"))
