"""File operations that survive a kill at any instant."""

import errno
import fcntl
import os
import posixpath
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT)
NEARLY_FULL_BYTES = 1 << 20  # a writer that fails often gives back the little that it had taken
MOST_LINKS_FOLLOWED = 40


def is_nearly_full(path: Path) -> bool:
    """About the disk that holds this path, or would."""
    for place in (path, *path.parents):
        with suppress(OSError):
            usage = shutil.disk_usage(place)
            return usage.free < NEARLY_FULL_BYTES < usage.total
    return False


@contextmanager
def even_on_a_full_disk() -> Iterator[None]:
    """For a write that the work can do without."""
    try:
        yield
    except OSError as error:
        if error.errno not in NO_ROOM_ERRORS:
            raise


def write_atomically(path: Path, content: bytes) -> None:
    """Readers see the old content or the new, never a part."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
        os.replace(draft, path)
    except OSError:
        os.unlink(draft)
        raise


def open_lock(path: Path) -> int:
    path.parent.mkdir(parents=True, exist_ok=True)
    return os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Waits for the lock. A child given the descriptor keeps it held if this process is killed."""
    descriptor = open_lock(path)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield descriptor
    finally:
        fcntl.flock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def remove_tree(path: Path) -> None:
    """Removes a folder if it is there, including the read-only folders that some build tools leave."""
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                with suppress(OSError):
                    folder.chmod(0o700)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def route(path: str, links: Mapping[str, str]) -> list[str]:
    """Each symbolic link that a relative path leads through, and last the place where it ends."""
    passed: list[str] = []
    here, ahead = "", path.split("/")
    while ahead and len(passed) < MOST_LINKS_FOLLOWED:
        step = posixpath.normpath(posixpath.join(here, ahead.pop(0) or "."))
        if step not in links:
            here = step
        elif posixpath.isabs(links[step]):
            return [*passed, step, links[step]]
        else:
            passed.append(step)
            ahead = links[step].split("/") + ahead
    return [*passed, here]
