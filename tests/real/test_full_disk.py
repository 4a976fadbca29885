"""Jobs and files on a disk that is really full: a small tmpfs, in a mount namespace of the test's own."""

import subprocess
import sys

from tests.soak.stage import UNSHARE

A_JOB_THAT_MEETS_A_FULL_DISK = """
import os, time
from pathlib import Path
from squid_bot.jobs.job import Job, JobSpec, Step

job, step = Job(Path("job").absolute()), Step("test", ("sh", "-c", "cat /dev/zero > big || ! touch failed"), "log", 60)
job.start(JobSpec("a check", os.getcwd(), (step,), "bell"), os.environ)
while not os.path.exists("failed"):
    time.sleep(0.05)
time.sleep(1)  # for it to try to report
os.remove("big")
job.wait()
print(job.state(), job.progress().steps[0].status)
"""
A_WRITE_THAT_DOES_NOT_FIT = """
import contextlib, os, pathlib
from squid_bot.files import write_atomically

path = pathlib.Path("file")
write_atomically(path, b"old")
with contextlib.suppress(OSError):
    write_atomically(path, bytes(8 << 20))
print(*os.listdir(), path.read_text())
"""


def on_a_small_disk(folder, script):
    mounting = 'mount -t tmpfs -o size=4m small "$0" && cd "$0" && exec "$@"'
    folder.mkdir()
    return subprocess.check_output([*UNSHARE, "sh", "-c", mounting, folder, sys.executable, "-c", script], text=True)


def test_a_job_waits_for_room_to_report_and_does_not_blame_the_code(tmp_path):
    assert on_a_small_disk(tmp_path / "disk", A_JOB_THAT_MEETS_A_FULL_DISK) == "finished no_room\n"


def test_a_write_that_does_not_fit_leaves_the_old_content_and_no_draft(tmp_path):
    assert on_a_small_disk(tmp_path / "disk", A_WRITE_THAT_DOES_NOT_FIT) == "file old\n"
