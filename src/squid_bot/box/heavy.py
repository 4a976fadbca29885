"""What it means to run as a heavy job: a slot, a share of the cores, low priority, and a watch on memory."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from squid_bot.box import priority, tree
from squid_bot.box.sensors import GB, MB, Memory, Sensors
from squid_bot.box.slots import HEAVY, Claim, Pool, Say
from squid_bot.box.status import about_to_run_out, judge, red_reason
from squid_bot.box.tickets import holding
from squid_bot.config.source import from_environment, spellings, whole_number
from squid_bot.config.supervisor import HostSettings

SHARE_VARIABLES = spellings("SQUID_BOT_CORES")
# Not MAKEFLAGS or CTEST_PARALLEL_LEVEL, which make serial runs parallel, nor OMP_NUM_THREADS, which `nproc` obeys.
TOOL_VARIABLES = (
    "PYTEST_XDIST_AUTO_NUM_WORKERS",
    "PYTHON_CPU_COUNT",
    "CARGO_BUILD_JOBS",
    "RAYON_NUM_THREADS",
    "GOMAXPROCS",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "VITEST_MAX_WORKERS",
)
FASTEST_GROWTH = 4 * GB  # a second. Memory is read again before a job this greedy could use up what is left
WATCH_SECONDS = (0.01, 0.25)
SESSION_SCAN_SECONDS = (0.1, 2.0)

_SYSTEMD_RUN = ("systemd-run", "--user", "--scope", "--quiet", "--collect", "--property=CPUWeight=10")
# Newer versions expand `$NAME` in the command unless told not to. Older ones neither do that nor know the option.
_VARIANTS = (("--expand-environment=no",), ())
_ANSWER_SECONDS = 2


class HeavyJob:
    def __init__(self, settings: HostSettings, label: str, say: Say, exclusive: bool = False) -> None:
        self._thresholds = settings.thresholds
        self._say = say
        self._sensors = Sensors()
        self._pool = Pool(settings, self._sensors)
        self._chosen_share = (found := from_environment(*SHARE_VARIABLES)) and whole_number(*found, least=1)
        self._scan_at, self._scan_gap = 0.0, SESSION_SCAN_SECONDS[0]
        self.claim = Claim(self._pool.resource, label, exclusive)

    def acquire(self, timeout: float | None = None) -> dict[str, str]:
        """Waits for a slot, and returns the variables to give the job."""
        self.claim.acquire(self._say, timeout, self._memory_objection)
        self._scan_at = time.monotonic() + self._scan_gap
        jobs = 1 if self.claim.ticket.exclusive else len(self._pool.holders(self.claim.queue.tickets()))
        share = str(self._chosen_share or max(1, int(self._sensors.cores()) // max(1, jobs)))
        shares = {name: share for name in (*SHARE_VARIABLES, *TOOL_VARIABLES) if not from_environment(name)}
        return {**shares, **self._pool.as_environment(), **self.claim.as_environment()}

    def watch(self) -> float:
        """One look after the job, which is this process's descendants. Returns the seconds until the next is due."""
        self.claim.mend()
        self._lower_new_sessions()
        memory = self._sensors.memory()
        if memory and about_to_run_out(memory, self._thresholds) and self._is_youngest():
            self._give_way()
        shortest, longest = WATCH_SECONDS
        return max(shortest, min(longest, self._scan_gap, _spare(memory) / FASTEST_GROWTH))

    def _memory_objection(self) -> str | None:
        reason = red_reason(judge(self._sensors.read(self._pool.lock_dir), 1, self._thresholds), "memory")
        return reason and f"memory is RED ({reason}), so no second job starts"

    def _is_youngest(self) -> bool:
        holders = holding(self.claim.queue.tickets(), HEAVY)
        return all(holder.since <= self.claim.ticket.since for holder in holders)

    def _give_way(self) -> None:
        memory = self._sensors.memory()  # again: a younger job may have just given its memory back
        if memory and about_to_run_out(memory, self._thresholds) and tree.descendants():
            tree.end_descendants(grace=0)
            self._say(
                f"memory was about to run out ({memory.available // MB} of {memory.total // MB} MB available), "
                "so this job, the youngest, was ended. Run it again, or with fewer workers."
            )

    def _lower_new_sessions(self) -> None:
        """A part of the job that starts its own session is back at full priority until it is found here."""
        if (now := time.monotonic()) < self._scan_at:
            return
        self._scan_gap = min(2 * self._scan_gap, SESSION_SCAN_SECONDS[1])
        self._scan_at = now + self._scan_gap
        sessions = {process.session: process.pid for process in tree.descendants()}
        if os.getsid(0) != os.getpid():
            sessions.pop(os.getsid(0), None)  # the caller's
        for pid in sessions.values():
            if not priority.lower_group_of(pid, priority.HEAVY_NICE):
                self._scan_at = now + SESSION_SCAN_SECONDS[0]


def _spare(memory: Memory | None) -> float:
    return memory.available + memory.swap_free if memory else float("inf")


def _to_stderr(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def heavy_slot(settings: HostSettings, label: str, say: Say = _to_stderr) -> Iterator[dict[str, str]]:
    """Holds a slot for this process and its children, and yields the variables to give them.

    It is for a process that exists to run the job: the low priority is for good, and if memory runs out, all of its
    descendants are ended. `say` is told of that, and of a wait.
    """
    import threading

    job, done = HeavyJob(settings, label, say), threading.Event()
    if job.claim.already_held_by:
        yield {}
        return

    def keep_watch() -> None:
        while not done.wait(job.watch()):
            pass

    watcher = threading.Thread(target=keep_watch, daemon=True)
    try:
        variables = job.acquire()
        priority.lower_session(priority.HEAVY_NICE)
        priority.die_first()
        watcher.start()
        yield variables
    finally:
        done.set()
        if watcher.is_alive():
            watcher.join()
        job.claim.release()


def in_scope(command: list[str]) -> list[str]:
    """The command, put in a systemd scope of its own if a user manager answers.

    systemd-oomd and `OOMPolicy=stop` end whole units. Without a scope, the unit is the terminal or service that the
    agent also lives in. The command, put in a scope if a user manager answers.
    """
    runtime = from_environment("XDG_RUNTIME_DIR")
    if from_environment("SQUID_BOT_NO_SCOPE") or not runtime or not os.path.isdir(f"{runtime[1]}/systemd"):
        return command
    import subprocess

    variants = _VARIANTS if any("$" in word for word in command) else _VARIANTS[1:]
    for prefix in ([*_SYSTEMD_RUN, *variant, "--"] for variant in variants):
        try:
            trial = subprocess.run([*prefix, "true"], input=b"", capture_output=True, timeout=_ANSWER_SECONDS)
        except (OSError, subprocess.TimeoutExpired):
            break
        if trial.returncode == 0:
            return [*prefix, *command]
    return command
