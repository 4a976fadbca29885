"""Runs the real host tools, each in a session of its own, and watches them from outside."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from squid_bot.box import processes
from squid_bot.box.slots import Claim, Pool
from squid_bot.box.tickets import TicketQueue
from squid_bot.config.supervisor import load_host_settings
from tests.support.repository import CALM_BOX
from tests.support.waiting import eventually

CALM = ",".join(line for line in CALM_BOX.splitlines() if "=" in line)
TAG = "HOST_TEST"


class Tools:
    def __init__(self, folder, monkeypatch):
        self.folder = folder
        self.locks = folder / "locks"
        self._monkeypatch = monkeypatch
        self._started = []
        self._claims = []
        self.set(SQUID_BOT_LOCK_DIR=self.locks, SQUID_BOT_HEAVY_SLOTS=1, SQUID_BOT_THRESHOLDS=CALM)

    def set(self, **variables):
        for name, value in variables.items():
            self._monkeypatch.setenv(name, str(value))

    def thresholds(self, changes):
        self.set(SQUID_BOT_THRESHOLDS=f"{CALM},{changes}")

    def start(self, *command, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        env = {**os.environ, TAG: str(self.folder)}
        options = {**pipes, "text": True, "start_new_session": True, "env": env, **options}
        self._started.append(subprocess.Popen(list(map(str, command)), **options))
        return self._started[-1]

    def run(self, *command, input="", **options):
        process = self.start(*command, **options)
        stdout, stderr = process.communicate(input)
        return subprocess.CompletedProcess(command, process.returncode, stdout, stderr)

    def holder(self, *wrapper, before=":", after=":"):
        """A job that is running, and goes on until `finish`."""
        job = self.start(*wrapper, "sh", "-c", f"{before}; echo running; read line; {after}")
        assert job.stdout.readline() == "running\n"
        return job

    def waiter(self, *command):
        job = self.start(*command)
        job.said = job.stderr.readline()
        assert "waiting for" in job.said
        return job

    def finish(self, job):
        job.communicate("\n")
        return job.returncode

    def claim(self, label="test", exclusive=False, timeout=0):
        """A slot, held by the test's own process. The tools that it starts afterwards are inside it."""
        claim = Claim(Pool(load_host_settings(None)).resource, label, exclusive)
        self._claims.append(claim)
        claim.acquire(print, timeout)
        return claim

    def tickets(self):
        return TicketQueue(str(self.locks)).tickets()

    def running(self):
        return processes.tagged(TAG, str(self.folder))

    def close(self):
        for claim in self._claims:
            claim.release()
        if self._started:
            processes.end_all(self.running, grace=0)
        for process in self._started:
            with suppress(BrokenPipeError), process:
                process.kill()


@pytest.fixture
def tools(isolated, tmp_path, monkeypatch):
    tools = Tools(tmp_path, monkeypatch)
    yield tools
    tools.close()


def process_in(file):
    """The process whose id a job wrote to this file."""
    return psutil.Process(int(eventually(lambda: Path(file).exists() and Path(file).read_text().strip())))


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
