"""Keeps each log of a job to its head and its tail, and reads one that is being kept so.

While the job runs, the middle is a hole in the file, so writers and readers keep their places. At its end the hole is
closed.
"""

import ctypes
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from squid_bot.files import even_on_a_full_disk

HEAD_BYTES = 10_000_000
TAIL_BYTES = 80_000_000
LONGEST_LINE = 32_000_000  # a longer one is read in pieces
CUT_NOTE = b"\n[squid-bot left out the middle of this log]\n"
LOOK_SECONDS = 0.05
_PUNCH_A_HOLE = 3  # FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE


@contextmanager
def kept_short(logs: Iterable[Path]) -> Iterator[None]:
    """In a thread, as a server that `setup` left writes during later steps, and reading an agent's events can lag."""
    logs, is_over = list(logs), threading.Event()

    def keep_freeing() -> None:
        while not is_over.wait(LOOK_SECONDS):
            for log in logs:
                _free_the_middle(log)

    thread = threading.Thread(target=keep_freeing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        is_over.set()
        thread.join()
        for log in logs:
            shorten(log)


def _excess(log: Path) -> int:
    with suppress(FileNotFoundError):
        return log.stat().st_size - HEAD_BYTES - TAIL_BYTES
    return 0


def _free_the_middle(log: Path) -> None:
    """On a file system without holes this does nothing."""
    if (excess := _excess(log)) > 0:
        with suppress(OSError), log.open("r+b") as file:
            span = ctypes.c_int64(HEAD_BYTES), ctypes.c_int64(excess)
            ctypes.CDLL(None).fallocate(file.fileno(), _PUNCH_A_HOLE, *span)


def shorten(log: Path) -> None:
    """Only once nothing writes it. Whoever is following it goes on in the old file."""
    if _excess(log) <= 0 or was_shortened(log):
        return
    draft = log.with_name(f".{log.name}.shorter")
    with even_on_a_full_disk(), log.open("rb") as whole:
        with draft.open("wb") as shorter:
            shorter.write(whole.read(HEAD_BYTES) + CUT_NOTE)
            whole.seek(-TAIL_BYTES, os.SEEK_END)
            shorter.writelines(iter(lambda: whole.read(1 << 20), b""))
        written = log.stat()
        os.utime(draft, ns=(written.st_atime_ns, written.st_mtime_ns))  # which says when a lost run ended
        draft.replace(log)
    draft.unlink(missing_ok=True)


def was_shortened(log: Path) -> bool:
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(HEAD_BYTES)
        return file.read(len(CUT_NOTE)) == CUT_NOTE
    return False


def new_lines(file: BinaryIO, is_complete: bool) -> Iterator[bytes]:
    """From where the file stands to where it ends now. A last line that may yet grow is left for the next call."""
    end = os.fstat(file.fileno()).st_size
    while (start := file.tell()) < end and (line := file.readline(LONGEST_LINE)):
        if b"\0" in line and (tail := _tail_beyond(file, start, start + len(line))):
            file.seek(tail)
            yield CUT_NOTE.lstrip()
        elif is_complete or line.endswith(b"\n") or len(line) == LONGEST_LINE:
            yield line
        else:
            file.seek(start)
            return


def _tail_beyond(file: BinaryIO, start: int, end: int) -> int | None:
    """Where the tail begins, if these bytes reach into the middle."""
    tail = os.fstat(file.fileno()).st_size - TAIL_BYTES
    return tail if end > HEAD_BYTES and tail > max(start, HEAD_BYTES) else None
