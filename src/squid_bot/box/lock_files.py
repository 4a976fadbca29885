"""Files held with flock(2). None is ever truncated, or reached through a symbolic link."""

import errno
import fcntl
import os
import time

_SAFELY = os.O_NOFOLLOW | os.O_NONBLOCK


def take(path: str) -> int | None:
    """A descriptor that holds the file, or None if someone else does."""
    while True:
        descriptor = _open(path)
        if not _lock_past_onlookers(descriptor):
            os.close(descriptor)
            return None
        if is_at(descriptor, path):  # else it was deleted meanwhile, and the lock would exclude nobody
            return descriptor
        os.close(descriptor)


def is_held(path: str) -> bool:
    """A file that cannot be opened cannot be had either, so it counts as held."""
    try:
        descriptor = os.open(path, os.O_RDONLY | _SAFELY)
    except OSError as error:
        return error.errno not in (errno.ENOENT, errno.ENOTDIR)
    try:
        return not try_lock(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def check_usable(path: str) -> None:
    os.close(_open(path))


def is_at(descriptor: int, path: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(path))
    except FileNotFoundError:
        return False


def try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def release(descriptor: int) -> None:
    """Unlocks first, because a forked child may still have a copy of the descriptor."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)


def _open(path: str) -> int:
    if os.path.islink(path):
        raise OSError(errno.ELOOP, "it is a symbolic link; remove it", path)
    return os.open(path, os.O_RDWR | os.O_CREAT | _SAFELY, 0o600)


def _lock_past_onlookers(descriptor: int) -> bool:
    """Holders lock exclusively. A shared lock is only `is_held` having a look, which is over in a moment."""
    for _ in range(200):
        if try_lock(descriptor, fcntl.LOCK_EX):
            return True
        if not try_lock(descriptor, fcntl.LOCK_SH):
            return False
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        time.sleep(0.001)
    return False
