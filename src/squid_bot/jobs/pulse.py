"""Tells a step that is quietly working from one that hangs."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from squid_bot.box import processes

LOOK_SECONDS = 10
BUSY_SHARE = 0.05  # of one core; an idle runtime's timers use less
_QUEUEING_TOOLS = {"heavy-run", "exclusive-lock"}


class Pulse:
    """Signs of life are output, processor time, and a place in the queue for a slot or lock."""

    def __init__(self, logs: Sequence[Path]) -> None:
        self._logs = logs
        self._alive_at = self._looked_at = time.monotonic()
        self._written = 0
        self._cpu_seconds: dict[int, float] = {}

    def has_stopped_for(self, seconds: float) -> bool:
        now = time.monotonic()
        if now - self._looked_at < min(LOOK_SECONDS, seconds / 4):
            return False
        if self._shows_life(now - self._looked_at):
            self._alive_at = now
        self._looked_at = now
        return now - self._alive_at >= seconds

    def _shows_life(self, interval: float) -> bool:
        written, cpu_seconds, queueing = sum(log.stat().st_size for log in self._logs), {}, False
        for process in processes.descendants():
            with suppress(psutil.Error):
                cpu_seconds[process.pid] = sum(process.cpu_times()[:4])
                queueing |= _is_a_wrapper(process) and all(map(_is_a_wrapper, process.children(recursive=True)))
        used = sum(total - self._cpu_seconds.get(pid, 0) for pid, total in cpu_seconds.items())
        alive = queueing or written != self._written or used > BUSY_SHARE * interval
        self._written, self._cpu_seconds = written, cpu_seconds
        return alive


def _is_a_wrapper(process: psutil.Process) -> bool:
    """One that has started no command is still in the queue."""
    return any(Path(word).name in _QUEUEING_TOOLS for word in process.cmdline()[:4])
