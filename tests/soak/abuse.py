"""The harm that the fleet must survive. Each kind draws from a generator of its own."""

import errno
import math
import os
import random
import signal
import threading
import time
from collections import Counter
from contextlib import suppress

from squid_bot.jobs.job import Job
from tests.support.github.rest import Reply

FAILING_SHARE = 0.1
HANGING_SHARE, HANG_SECONDS = 0.004, 35  # longer than the client waits for a reply
FULL_SECONDS = 8


class FailingRequests:
    """A tenth of all requests, git's too, get a server error or a dropped line: half of them after taking effect.

    A few more hang first.
    """

    def __init__(self, github, seed):
        self.counts, self._chance = Counter(), random.Random(f"requests {seed}")
        self._lock, self.healed = github.lock, threading.Event()
        github.intercept("", self._answer, times=math.inf)

    def _answer(self, serve):
        self.counts["requests"] += 1
        if self._chance.random() < HANGING_SHARE or (self.counts["requests"] > 100 and not self.counts["hung"]):
            self.counts["hung"] += 1
            self._lock.release()  # other requests are served meanwhile
            self.healed.wait(HANG_SECONDS)
            self._lock.acquire()
            return None
        if self._chance.random() >= FAILING_SHARE:
            return serve()
        self.counts["failed"] += 1
        if self._chance.random() < 0.5:
            self.counts["failed after taking effect"] += 1
            serve()
        status = self._chance.choice([500, 502, 503, None])
        return status and Reply(status, b"<html>Unicorn!</html>")


class FullDisk:
    """Keeps the disk full to the last byte for a while, taking whatever the fleet frees meanwhile."""

    def __init__(self, disk):
        assert os.path.ismount(disk), "only the soak's own small disk may be filled"
        self._ballast = disk / "ballast"
        self._until = None

    @property
    def is_full(self):
        return self._ballast.exists()

    @property
    def has_filled(self):
        return self._until is not None

    def fill(self):
        self._top_up()
        self._until = time.monotonic() + FULL_SECONDS

    def tend(self):
        if self.is_full:
            self._top_up() if time.monotonic() < self._until else self._ballast.unlink()

    def _top_up(self):
        with self._ballast.open("ab", buffering=0) as ballast:
            try:
                while True:
                    ballast.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise


class WorkerKills:
    """Kills a share of the jobs, editors' and `verify`'s alike, at some instant of their life."""

    SHARE = 0.15

    def __init__(self, paths, seed):
        self.count, self._paths, self._chance = 0, paths, random.Random(f"workers {seed}")
        self._doomed_at = {}

    def tend(self):
        now = time.monotonic()
        for folder in (*self._paths.runs.glob("*"), *self._paths.checks.glob("*")):
            if folder not in self._doomed_at and Job(folder).progress():
                doomed = self._chance.random() < self.SHARE or not (self.count or self._has_victim())
                self._doomed_at[folder] = now + self._chance.random() if doomed else math.inf
            if self._doomed_at.get(folder, math.inf) <= now:
                self._doomed_at[folder] = math.inf
                self._kill(Job(folder))

    def _has_victim(self):
        return any(map(math.isfinite, self._doomed_at.values()))

    def _kill(self, job):
        """Only the job's own process, so that what it started is left for the fleet to end."""
        if job.state() == "running":
            with suppress(ProcessLookupError):
                os.kill(job.progress().pid, signal.SIGKILL)
                self.count += 1
