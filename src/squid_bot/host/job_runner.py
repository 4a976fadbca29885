"""The detached process behind a job: runs its steps in order and records how each ended."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from squid_bot.config.supervisor import load_host_settings
from squid_bot.host import processes
from squid_bot.host.bell import Bell
from squid_bot.host.heavy import heavy_slot
from squid_bot.host.jobs import Job, Progress, Step, StepResult, StepStatus

COMMAND_NOT_FOUND = 127
WATCH_SECONDS = 0.2


class Runner:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.spec = job.spec()
        self.env = {**os.environ, **self.spec.env}
        self.progress = Progress(os.getpid())
        self.stopping = False

    def run(self) -> None:
        processes.adopt_orphans()
        self._report()
        with ExitStack() as held:
            if self.spec.heavy:
                self.env.update(held.enter_context(heavy_slot(load_host_settings(None), self.spec.label)))
            signal.signal(signal.SIGTERM, self._stop)
            self._report(working_since=time.time())
            self._run_steps()
            processes.end_all(processes.descendants)
        self._report(finished=True)
        Bell(Path(self.spec.bell)).ring()

    def _stop(self, *_: object) -> None:
        self.stopping = True

    def _report(self, **changes: object) -> None:
        self.progress = replace(self.progress, **changes)
        self.job.report(self.progress)

    def _run_steps(self) -> None:
        prepared = True
        for step in self.spec.steps:
            if step.role == "clean_up" or (prepared and not self.stopping):
                result = self._run_step(step)
                prepared = prepared and (result.ok or step.role != "prepare")
                self._report(steps=(*self.progress.steps, result))

    def _run_step(self, step: Step) -> StepResult:
        started_at = time.time()
        earlier = set(processes.descendants())
        status, exit_code = self._execute(step)
        if step.role != "prepare" or status != "exited":
            processes.end_all(lambda: [process for process in processes.descendants() if process not in earlier])
        return StepResult(step.name, status, exit_code, started_at, time.time())

    def _execute(self, step: Step) -> tuple[StepStatus, int]:
        with (self.job.folder / step.log).open("ab") as log, open(step.stdin or os.devnull, "rb") as stdin:
            try:
                # Its own session, so that a script's `kill 0` does not reach this process.
                child = subprocess.Popen(
                    step.argv,
                    cwd=self.spec.cwd,
                    env=self.env,
                    stdin=stdin,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,
                )
            except OSError as error:
                log.write(f"cannot run {step.argv[0]}: {error.strerror}\n".encode())
                return "not_started", COMMAND_NOT_FOUND
        return self._wait_for(child, step)

    def _wait_for(self, child: "subprocess.Popen[bytes]", step: Step) -> tuple[StepStatus, int]:
        deadline = time.monotonic() + step.timeout_seconds  # monotonic time stands still while a laptop sleeps
        while True:
            try:
                code = child.wait(WATCH_SECONDS)
            except subprocess.TimeoutExpired:
                if time.monotonic() >= deadline:
                    return "timed_out", 124
                if self.stopping and step.role != "clean_up":
                    return "killed", 128 + signal.SIGTERM
            else:
                return ("exited", code) if code >= 0 else ("killed", 128 - code)


if __name__ == "__main__":
    Runner(Job(Path(sys.argv[1]))).run()
