"""Keeps `up` going, and under abuse, until every issue is done."""

import os
import random
import re
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress

import psutil

from squid_bot.errors import Refused, ServiceError
from squid_bot.jobs.job import Job
from squid_bot.text import one_line
from tests.soak.abuse import FULL_SECONDS, FailingRequests, FullDisk, WorkerKills

STEP_SECONDS = 0.1
LIFE_SECONDS = (1, 15)
# As shares of the issues merged.
DISK_FILLS_AT = 0.15
SPARED = (0.4, 0.65)  # one `up` lives through these, as a leak would not show in a process that is soon killed
FEWEST_SAMPLES = 30  # of its memory, should one batch of merges leap over those shares
STALL_SECONDS = 600  # with no merge; longer than any pause that the fleet takes by itself here
CRASH = re.compile(r"^.*(?:the traceback is in|unexpected \w+:|Traceback \().*$", re.MULTILINE)
_EVENT = re.compile(r"^\d\d:\d\d:\d\d  ", re.MULTILINE)


class Drive:
    def __init__(self, stage, seed):
        self.stage, self._chance = stage, random.Random(f"up {seed}")
        self.requests, self.disk = FailingRequests(stage.github, seed), FullDisk(stage.disk)
        self._paths = stage.repo.project().paths
        self.workers = WorkerKills(self._paths, seed)
        self.counts, self.faults, self.questions = Counter(), [], []
        self.memory = []  # the resident bytes of the `up` that is spared
        self.log = stage.folder / "up.log"
        self._up = None

    @property
    def merged(self):
        return sum(issue.state == "closed" for issue in self.stage.issues)

    def run(self):
        try:
            self._abuse()
        finally:
            self._kill_up()
        if not self.faults:
            self._settle()

    def _abuse(self):
        total, merged, moved_at, asked_at = len(self.stage.issues), 0, time.monotonic(), 0
        while merged < total and not self.faults:
            now = time.monotonic()
            if self.merged > merged:
                merged, moved_at = self.merged, now
                print(f"{merged} of {total} merged", flush=True)
            if now > moved_at + STALL_SECONDS:
                self.faults.append(f"nothing merged for {STALL_SECONDS} s")
            if now > asked_at + 5 and not self.disk.is_full:
                asked_at = now
                self._answer_questions()
                self.faults += CRASH.findall(self.log.read_text(errors="replace")) if self.log.exists() else []
            if merged >= DISK_FILLS_AT * total and not self.disk.has_filled and self._is_at_work():
                self.disk.fill()
                self._dies_at = now + FULL_SECONDS / 2  # so that one `up` runs into it, and the next starts on it
            self._tend_up(spared=self._is_spared(merged / total))
            self.disk.tend()
            self.workers.tend()
            time.sleep(STEP_SECONDS)

    def _is_spared(self, share):
        return share >= SPARED[0] and (share < SPARED[1] or len(self.memory) < FEWEST_SAMPLES)

    def _is_at_work(self):
        jobs = map(Job, (*self._paths.runs.glob("*"), *self._paths.checks.glob("*")))
        return self._up is not None and self._has_begun() and any(job.is_alive() for job in jobs)

    def _tend_up(self, spared):
        if self._up is None:
            self._start_up()
        elif self._up.poll() is not None:
            self._judge_exit()
        elif spared:
            with suppress(psutil.Error):
                if self._has_begun():
                    self.memory.append(psutil.Process(self._up.pid).memory_info().rss)
        elif time.monotonic() >= self._dies_at:
            self._kill_up()
            self.counts["kills of up"] += 1

    def _start_up(self, *options):
        with self.log.open("ab") as log:
            self._log_start = log.tell()
            command = ["squid-bot", "up", *options]
            self._up = subprocess.Popen(
                command, cwd=self.stage.repo.path, stdout=log, stderr=log, start_new_session=True
            )
        self._dies_at = time.monotonic() + self._chance.uniform(*LIFE_SECONDS)

    def _output(self):
        with self.log.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")

    def _has_begun(self):
        return bool(_EVENT.search(self._output()))

    def _judge_exit(self):
        """`up` may refuse to start without its disk, saying so. It starts without its forge, and outlives both."""
        code, output, self._up = self._up.returncode, self._output(), None
        if code == ServiceError.exit_code and "the disk is full" in output and not _EVENT.search(output):
            self.counts["refusals to start"] += 1
        else:
            self.faults.append(f"up exited with {code}: {output[-300:]}")

    def _kill_up(self):
        if self._up and self._up.poll() is None:
            os.killpg(self._up.pid, signal.SIGKILL)
            self._up.wait()
        self._up = None

    def _answer_questions(self):
        """As an owner who always says to try again. It keeps no connection, so each `up` recovers the file itself."""
        project = self.stage.repo.project()
        for question in project.store.questions.open():
            self.questions.append(f"{question.question} ({one_line(question.context, 120)})")
            with suppress(Refused):  # withdrawn meanwhile
                project.store.questions.answer(question.id, question.choices[0].key)
            project.bell.ring()
        project.store.database.close()

    def _settle(self):
        """With the faults over, the fleet must come to rest by itself."""
        while self.disk.is_full:
            self.disk.tend()
            time.sleep(STEP_SECONDS)
        self.stage.github.heal()
        self.requests.healed.set()
        self.stage.clear_bad_issues()
        self._start_up("--until-idle")
        try:
            if code := self._up.wait(STALL_SECONDS):
                self.faults.append(f"the last up exited with {code}: {self._output()[-300:]}")
        except subprocess.TimeoutExpired:
            self.faults.append("the last up never came to rest")
        finally:
            self._kill_up()
