"""The detached process behind a job: runs its steps in order and records how each ended."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
from msgspec.structs import replace

from squid_bot.box import processes
from squid_bot.box.heavy import heavy_slot
from squid_bot.box.priority import lower_session
from squid_bot.clock import Clock, SleepMeter
from squid_bot.config.supervisor import load_host_settings
from squid_bot.files import NO_ROOM_ERRORS, is_locked, is_nearly_full, tail
from squid_bot.jobs.bell import Bell
from squid_bot.jobs.job import Job, Progress, Step, StepResult, StepStatus
from squid_bot.jobs.logs import kept_short
from squid_bot.jobs.pulse import Pulse
from squid_bot.jobs.sandbox import entry

COMMAND_NOT_FOUND = 127
TIMED_OUT = 124
WATCH_SECONDS = 0.2
ROOM_PATIENCE_SECONDS = 3600


class JobRunner:
    watch_seconds = WATCH_SECONDS

    def __init__(self, job: Job) -> None:
        self.job = job
        self.spec = job.spec()
        self.env = {**os.environ, **self.spec.env}
        self.progress = Progress(os.getpid())
        self.stopping = False
        self.met_full_disk = False  # during the step in hand

    def run(self) -> None:
        processes.adopt_orphans()
        self._report()
        with ExitStack() as held:
            if self.spec.heavy:
                self.env.update(held.enter_context(heavy_slot(load_host_settings(None), self.spec.label)))
            else:
                lower_session()  # agents skip wrappers, so their whole tree yields to the owner's work
            signal.signal(signal.SIGTERM, self._stop)
            with kept_short(self.job.logs()):
                self._run_steps()
                processes.end_all(processes.descendants)
        self._report(finished=True)
        Bell(Path(self.spec.bell)).ring()

    def look_in(self, step: Step) -> StepStatus | None:
        """Called all through a step, where a status ends it, and once afterwards."""
        return None

    def before_ending(self, step: Step, has_exited: Callable[[float], bool]) -> None:
        """A step that is cut off gets signals next. `has_exited` waits for so many seconds at most."""

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def _report(self, **changes: object) -> None:
        """Waits for room on a full disk, as to give up would turn a finished job into a lost one."""
        self.progress = replace(self.progress, **changes)
        deadline = time.monotonic() + ROOM_PATIENCE_SECONDS
        while True:
            try:
                return self.job.report(self.progress)
            except OSError as error:
                if error.errno not in NO_ROOM_ERRORS or self.stopping or time.monotonic() > deadline:
                    raise
            time.sleep(WATCH_SECONDS)

    def _disk_is_full(self) -> bool:
        return is_nearly_full(self.job.folder) or is_nearly_full(Path(self.spec.cwd))

    def _run_steps(self) -> None:
        prepared = True
        for step in self.spec.steps:
            if step.role == "clean_up" or (prepared and not self.stopping):
                result = self._prepare(step) if step.role == "prepare" else self._run_step(step)
                prepared = prepared and (result.ok or step.role != "prepare")
                self._report(steps=(*self.progress.steps, result))

    def _prepare(self, step: Step) -> StepResult:
        if self.spec.setup_plan is None:
            return self._run_step(step)
        from squid_bot.jobs.warm_setup import run_setup  # slow to import, and most jobs do without it

        log = self.job.folder / step.log
        return run_setup(self.spec.setup_plan, Path(self.spec.cwd), log, lambda: self._run_step(step))

    def _run_step(self, step: Step) -> StepResult:
        started_at, sleep = time.time(), SleepMeter(Clock())
        earlier = set(processes.descendants())
        self.met_full_disk = self._disk_is_full()
        status, exit_code = self._execute(step)
        if status == "exited" and exit_code and (self.met_full_disk or self._disk_is_full()):
            status = "no_room"  # no verdict on the code, though its log had no room to say so
        if step.role != "prepare" or status != "exited":
            processes.end_all(lambda: _descendants_apart_from(earlier))
        self.look_in(step)
        output = "\n".join(tail(self.job.folder / log) for log in {step.log, step.stderr or step.log})
        hint = step.confinement.explain(output) if step.confinement else None
        return StepResult(step.name, status, exit_code, started_at, time.time(), hint or "", sleep.slept())

    def _execute(self, step: Step) -> tuple[StepStatus, int]:
        log = self.job.folder / step.log
        errors = self.job.folder / (step.stderr or step.log)
        env = {name: value for name, value in self.env.items() if name not in step.withheld}
        with log.open("ab") as stdout, errors.open("ab") as stderr, open(step.stdin or os.devnull, "rb") as stdin:
            try:
                child = entry.start(step.argv, step.confinement, self.spec.cwd, env, (stdin, stdout, stderr))
            except OSError as error:
                stderr.write(os.fsencode(f"cannot run {step.argv[0]}: {error.strerror}\n"))
                return "not_started", COMMAND_NOT_FOUND
        return self._wait_for(child, step, Pulse((log, errors)))

    def _wait_for(self, child: "subprocess.Popen[bytes]", step: Step, pulse: Pulse) -> tuple[StepStatus, int]:
        deadline = time.monotonic() + step.timeout_seconds  # monotonic time stands still while a laptop sleeps
        waiter = threading.Thread(target=child.wait, daemon=True)  # `wait` with a time limit would poll
        waiter.start()

        def has_exited(seconds: float) -> bool:
            waiter.join(seconds)
            return not waiter.is_alive()

        while not has_exited(self.watch_seconds):
            self.met_full_disk |= self._disk_is_full()
            if status := self._why_to_end(step, pulse, deadline):
                self.before_ending(step, has_exited)
                return status, TIMED_OUT if status in ("timed_out", "silent") else 128 + signal.SIGTERM
        return ("exited", child.returncode) if child.returncode >= 0 else ("killed", 128 - child.returncode)

    def _why_to_end(self, step: Step, pulse: Pulse, deadline: float) -> StepStatus | None:
        if time.monotonic() >= deadline:
            return "timed_out"
        if step.silence_seconds and pulse.has_stopped_for(step.silence_seconds):
            return "silent"
        self.stopping |= bool(self.spec.lifeline and not is_locked(Path(self.spec.lifeline)))
        return "killed" if self.stopping and step.role != "clean_up" else self.look_in(step)


def _descendants_apart_from(servers: set[psutil.Process]) -> list[psutil.Process]:
    """What an earlier step left running is spared, and so is all that it has started since."""
    found = []
    for child in set(psutil.Process().children()) - servers:
        with suppress(psutil.Error):
            found += [child, *child.children(recursive=True)]
    return found


if __name__ == "__main__":
    JobRunner(Job(Path(sys.argv[1]))).run()
