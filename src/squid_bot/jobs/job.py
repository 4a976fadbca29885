"""A job is a detached process with a folder. It outlives the daemon, and a lock proves it alive.

Agents' runs and the local forge's checks are both jobs.
"""

import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, field

from squid_bot.box import processes
from squid_bot.files import is_locked, open_lock, write_atomically
from squid_bot.jobs.bell import Bell
from squid_bot.jobs.logs import shorten
from squid_bot.jobs.sandbox.confinement import Confinement

JOB_TAG = "SQUID_BOT_JOB"
JobState = Literal["unstarted", "running", "finished", "lost"]
StepStatus = Literal["exited", "killed", "timed_out", "silent", "not_started", "no_room", "over_budget"]


class Step(Struct, frozen=True):
    name: str
    argv: tuple[str, ...]
    log: str  # a file in the job's folder, for stdout and stderr
    timeout_seconds: float
    stdin: str | None = None
    stderr: str | None = None  # a file of its own, to keep it out of the log
    silence_seconds: float | None = None  # how long it may show no sign of life
    # The steps after a failed "prepare" are skipped, other than "clean_up". Servers that it starts live until the end.
    role: Literal["prepare", "work", "clean_up"] = "work"
    withheld: tuple[str, ...] = ()  # variables that are for another step alone
    confinement: Confinement | None = None


class KeepProducts(Struct, frozen=True, tag=True):
    """`setup` runs on main's files, so what it installs may serve later jobs."""

    recipe: str
    tree: str
    shelf: str
    scratch: str
    home: str  # the job's own


class LentProducts(Struct, frozen=True, tag=True):
    source: str
    folders: tuple[bytes, ...]


SetupPlan = KeepProducts | LentProducts


class JobSpec(Struct, frozen=True):
    label: str
    cwd: str
    steps: tuple[Step, ...]
    bell: str
    env: dict[str, str] = field(default_factory=dict)  # stored on disk, so no secrets
    heavy: bool = False
    lifeline: str | None = None  # a lock file; the job stops once nobody holds it
    runner: str = "squid_bot.jobs.runner"  # the module that runs its steps
    setup_plan: SetupPlan | None = None


class StepResult(Struct, frozen=True):
    name: str
    status: StepStatus
    exit_code: int
    started_at: float
    ended_at: float
    hint: str = ""  # what the sandbox withheld that its output complains of
    asleep_seconds: float = 0  # for which the machine was suspended meanwhile

    @property
    def seconds(self) -> float:
        return self.ended_at - self.started_at - self.asleep_seconds

    @property
    def ok(self) -> bool:
        return self.status == "exited" and self.exit_code == 0


class Progress(Struct, frozen=True):
    pid: int
    steps: tuple[StepResult, ...] = ()
    finished: bool = False

    def step(self, name: str) -> StepResult | None:
        return next((step for step in self.steps if step.name == name), None)


def is_within_a_job() -> bool:
    """Ancestors count, as a program may start another with few of its own variables."""
    return JOB_TAG in os.environ or processes.an_ancestor_has(JOB_TAG)


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = folder / "alive.lock"

    def start(self, spec: JobSpec, inherited_env: Mapping[str, str]) -> None:
        """Starts it, unless it has been started before."""
        # The child is born holding the lock, so there is no instant at which a started job looks unstarted.
        lock = open_lock(self._lock)
        try:
            if self.state() != "unstarted":
                return
            fcntl.flock(lock, fcntl.LOCK_EX)
            write_atomically(self.folder / "spec.json", msgspec.json.encode(spec))
            with (self.folder / "runner.log").open("ab") as log:
                runner = subprocess.Popen(
                    [sys.executable, "-m", spec.runner, str(self.folder)],
                    cwd=self.folder,
                    env={**inherited_env, JOB_TAG: str(self.folder)},
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=(lock,),
                    start_new_session=True,
                )
        finally:
            os.close(lock)
        threading.Thread(target=self._reap, args=(runner, Bell(Path(spec.bell))), daemon=True).start()

    def _reap(self, runner: "subprocess.Popen[bytes]", bell: Bell) -> None:
        if runner.wait() != 0:
            with suppress(OSError):
                if self.progress() is None:  # it could not even start: lost, rather than started again for ever
                    self.report(Progress(runner.pid))
            bell.ring()

    def end_unstarted(self, step: str, bell: Bell) -> None:
        now = time.time()
        self.report(Progress(0, (StepResult(step, "not_started", 1, now, now),), finished=True))
        bell.ring()

    def is_alive(self) -> bool:
        return is_locked(self._lock)

    def wait(self) -> None:
        with suppress(FileNotFoundError), self._lock.open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH)

    def state(self) -> JobState:
        alive = self.is_alive()  # read first: it may finish between the two reads
        progress = self.progress()
        if progress and progress.finished:
            return "finished"
        if alive:
            return "running"
        return "lost" if progress else "unstarted"

    def spec(self) -> JobSpec:
        return msgspec.json.decode((self.folder / "spec.json").read_bytes(), type=JobSpec)

    def logs(self) -> set[Path]:
        """Output that a step sends to another folder is a result, and no log."""
        names = (name for step in self.spec().steps for name in (step.log, step.stderr))
        return {self.folder / name for name in names if name and not os.path.isabs(name)}

    def progress(self) -> Progress | None:
        try:
            return msgspec.json.decode((self.folder / "progress.json").read_bytes(), type=Progress)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:  # emptied by a power cut
            return Progress(pid=0)

    def report(self, progress: Progress) -> None:
        write_atomically(self.folder / "progress.json", msgspec.json.encode(progress))

    def ask_to_stop(self) -> None:
        """Returns at once. The job ends its step, cleans up and finishes."""
        progress = self.progress()
        if progress and progress.pid and self.state() == "running":  # while the lock is held, the id is still the job's
            with suppress(ProcessLookupError):
                os.kill(progress.pid, signal.SIGTERM)

    def sweep(self) -> None:
        """Ends whatever a lost job left running, and shortens its logs as it would have."""
        processes.end_all(lambda: processes.tagged(JOB_TAG, str(self.folder)))
        with suppress(FileNotFoundError, msgspec.DecodeError):  # its folder is gone, or a power cut emptied its spec
            for log in self.logs():
                shorten(log)
