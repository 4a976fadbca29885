"""Finds out which files of a folder a command opens, through the kernel's inotify."""

import ctypes
import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_OPENED, _OVERFLOWED, _IS_A_FOLDER = 0x20, 0x4000, 0x40000000
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, and the length of the name that follows


class Reads:
    """Watches from when it is made. Paths are relative, and the root's is empty."""

    def __init__(self, root: Path, folders: Iterable[bytes]) -> None:
        libc = ctypes.CDLL(None)
        self._events: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self._folders = {
            libc.inotify_add_watch(self._events, os.path.join(bytes(root), folder), _OPENED): folder
            for folder in folders
        }

    def finish(self) -> tuple[set[bytes], set[bytes]] | None:
        """The files that were opened, and the folders that were listed. None if any may have been missed."""
        if self._events < 0:
            return None
        events = list(self._drained())
        os.close(self._events)
        if -1 in self._folders or any(kind & _OVERFLOWED for _, kind, _ in events):
            return None
        opened = [(self._folders[watch], kind, name) for watch, kind, name in events if kind & _OPENED]
        files = {os.path.join(folder, name) for folder, kind, name in opened if not kind & _IS_A_FOLDER}
        return files, {folder for folder, _, name in opened if not name}

    def _drained(self) -> Iterator[tuple[int, int, bytes]]:
        with suppress(BlockingIOError):
            while batch := os.read(self._events, 1 << 16):
                position = 0
                while position < len(batch):
                    watch, kind, _, length = _EVENT.unpack_from(batch, position)
                    position += _EVENT.size + length
                    yield watch, kind, batch[position - length : position].rstrip(b"\0")
