"""File operations that survive a kill at any instant."""

import errno
import fcntl
import os
import posixpath
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from squid_bot.text import decoded

NO_ROOM_ERRORS = (errno.ENOSPC, errno.EDQUOT)
NEARLY_FULL_BYTES = 1 << 20  # a writer that fails often gives back the little that it had taken
MOST_LINKS_FOLLOWED = 40
TAIL_BYTES = 16_000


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


def read_if_there(path: Path) -> bytes:
    with suppress(FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return path.read_bytes()
    return b""


def tail(path: Path, most_bytes: int = TAIL_BYTES) -> str:
    """The end of a log."""
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - most_bytes))
            return decoded(file.read()).strip()
    except FileNotFoundError:
        return ""


def read_untrusted(path: Path, most_bytes: int) -> bytes | None:
    """A plain file that a job wrote. A link could point at something that the job may not read itself."""
    with suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        if stat.S_ISREG(os.fstat(file.fileno()).st_mode):
            return file.read(most_bytes)
    return None


def write_atomically(path: Path, content: bytes, mode: int = 0o600) -> None:
    """Readers see the old content or the new, never a part."""
    descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            os.fchmod(descriptor, mode)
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


def is_locked(path: Path, trying: int = fcntl.LOCK_SH) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, trying | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def wait_until_unlocked(path: Path, seconds: float, give_up: Callable[[], bool]) -> None:
    """Until nobody holds it, shared or not, or for so long at most."""
    deadline = time.monotonic() + seconds
    while is_locked(path, fcntl.LOCK_EX) and time.monotonic() < deadline and not give_up():
        time.sleep(0.05)


def remove_tree(path: Path) -> None:
    """Removes a folder if it is there, including the read-only folders that some build tools leave."""
    for parent, folders, _ in os.walk(path):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                with suppress(OSError):
                    folder.chmod(0o700)
    with suppress(FileNotFoundError):
        shutil.rmtree(path)


def discard(path: Path, trash: Path) -> None:
    """Frees a folder's name even if something in it cannot be deleted. What is left goes into `trash`."""
    try:
        remove_tree(path)
    except OSError:
        trash.mkdir(exist_ok=True)
        path.rename(tempfile.mkdtemp(prefix=f"{path.name}-", dir=trash))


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
