"""The pool of heavy slots: files held with flock(2), shared by every repository of one user."""

import fcntl
import os
import time

from squid_bot.config.supervisor import HostSettings
from squid_bot.errors import UsageError


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    def __init__(self, settings: HostSettings) -> None:
        self.lock_dir = settings.lock_dir
        self.size = settings.heavy_slots or max(1, cores() // 4)

    def as_environment(self) -> dict[str, str]:
        """What makes a child process use this very pool."""
        return {"SQUID_BOT_LOCK_DIR": self.lock_dir, "SQUID_BOT_HEAVY_SLOTS": str(self.size)}

    def acquire(self) -> int:
        """Waits for a slot. Closing the descriptor gives it back."""
        while True:
            for slot in range(1, self.size + 1):
                if (descriptor := self._try(slot)) is not None:
                    return descriptor
            time.sleep(0.02)

    def held(self) -> int:
        free = [descriptor for slot in range(1, self.size + 1) if (descriptor := self._try(slot)) is not None]
        for descriptor in free:
            os.close(descriptor)
        return self.size - len(free)

    def _try(self, slot: int) -> int | None:
        try:
            os.makedirs(self.lock_dir, mode=0o700, exist_ok=True)
            path = os.path.join(self.lock_dir, f"heavy.slot{slot}")
            descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        except OSError as error:
            raise UsageError(f"cannot use the lock directory {self.lock_dir}: {error.strerror}") from None
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(descriptor)
            return None
        return descriptor
