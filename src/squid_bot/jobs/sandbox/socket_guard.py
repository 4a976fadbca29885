"""Closes local sockets, such as Docker's, on kernels whose Landlock cannot.

A seccomp filter hands each `connect` of the job to its runner, which makes the call in its place if the address is
open. Making the call here leaves the job no moment in which to swap the address. See seccomp_unotify(2).
"""

import ctypes
import errno
import fcntl
import os
import platform
import re
import select
import socket
import struct
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from squid_bot.files import read_if_there
from squid_bot.jobs.sandbox.confinement import Confinement
from squid_bot.jobs.sandbox.landlock import checked, libc


class _Calls(NamedTuple):
    architecture: int
    seccomp: int
    connect: int
    prctl: int


_CALLS = {"x86_64": _Calls(0xC000003E, 317, 42, 157), "aarch64": _Calls(0xC00000B7, 277, 203, 167)}
_IO_URING_SETUP, _PIDFD_OPEN, _PIDFD_GETFD, _FIRST_X32_CALL = 425, 434, 438, 1 << 30
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _ASK_THE_RUNNER, _FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
_SET_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 1 << 3, 1 << 5
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_SET_DUMPABLE = 4
_REQUEST = struct.Struct("QIIiIQ6Q")
_LONGEST_ADDRESS = 128


def is_available() -> bool:
    """It has to look into the job's processes, which a container or a strict Yama setting forbids."""
    if platform.machine() not in _CALLS or int(read_if_there(Path("/proc/sys/kernel/yama/ptrace_scope")) or 0) > 1:
        return False
    return libc.syscall(_PIDFD_GETFD, -1, 0, 0) < 0 and ctypes.get_errno() == errno.EBADF


def install(to_runner: socket.socket) -> None:
    """In the job's process, before its command starts."""
    calls = _CALLS[platform.machine()]
    program = [
        (_LOAD, 0, 0, 4),  # the architecture
        (_IF_EQUAL, 0, 7, calls.architecture),
        (_LOAD, 0, 0, 0),  # the call
        (_IF_AT_LEAST, 5, 0, _FIRST_X32_CALL),
        (_IF_EQUAL, 4, 0, _IO_URING_SETUP),  # which can connect too
        (_IF_EQUAL, 4, 0, calls.connect),
        (_IF_EQUAL, 0, 5, calls.prctl),
        (_LOAD, 0, 0, 16),  # its first argument
        (_IF_EQUAL, 2, 3, _SET_DUMPABLE),  # which would lock the runner out, so it succeeds and does nothing
        (_RETURN, 0, 0, _FAIL_WITH | errno.ENOSYS),
        (_RETURN, 0, 0, _ASK_THE_RUNNER),
        (_RETURN, 0, 0, _FAIL_WITH | 0),
        (_RETURN, 0, 0, _ALLOW),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *line) for line in program))
    header = struct.pack("HP", len(program), ctypes.addressof(code))
    listener = checked(libc.syscall(calls.seccomp, _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header))
    socket.send_fds(to_runner, [b"."], [listener])


def serve(from_job: socket.socket, confinement: Confinement) -> None:
    """In the runner, for as long as any process of the step lives."""
    _, (listener,), _, _ = socket.recv_fds(from_job, 1, 1)
    threading.Thread(target=_listen, args=(listener, confinement), daemon=True).start()


def _listen(listener: int, confinement: Confinement) -> None:
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    while waiting.poll()[0][1] & select.POLLIN:
        with suppress(OSError):  # its sender was killed meanwhile
            request = fcntl.ioctl(listener, _RECEIVE, bytes(_REQUEST.size))
            threading.Thread(target=_answer, args=(listener, request, confinement), daemon=True).start()


def _answer(listener: int, request: bytes, confinement: Confinement) -> None:
    ticket, thread, _, _, _, _, descriptor, pointer, length, *_ = _REQUEST.unpack(request)
    error = 0
    try:
        _connect(thread, descriptor, pointer, min(length, _LONGEST_ADDRESS), confinement)
    except (OSError, OverflowError, ValueError) as failure:
        error = getattr(failure, "errno", None) or errno.EINVAL
    with suppress(OSError):
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", ticket, 0, -error, 0))


def _connect(thread: int, descriptor: int, pointer: int, length: int, confinement: Confinement) -> None:
    with ExitStack() as stack:

        def held(opened: int) -> int:
            stack.callback(os.close, opened)
            return opened

        process = int(re.findall(rb"^Tgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_bytes(), re.MULTILINE)[0])
        handle = held(checked(libc.syscall(_PIDFD_OPEN, process, 0)))
        its_socket = held(checked(libc.syscall(_PIDFD_GETFD, handle, descriptor & 0x7FFFFFFF, 0)))
        address = os.pread(held(os.open(f"/proc/{thread}/mem", os.O_RDONLY)), length, pointer)
        family, path = address[:2], address[2:].partition(b"\0")[0]
        if family == struct.pack("H", socket.AF_UNIX):
            place = path and held(os.open(os.path.join(b"/proc/%d/cwd" % thread, path), os.O_PATH))
            if not path or confinement.mode_of(os.readlink(f"/proc/self/fd/{place!s}")) == "closed":
                raise PermissionError(errno.EACCES, "closed, as is any socket without a path")
            address = family + f"/proc/self/fd/{place!s}".encode()
        checked(libc.connect(its_socket, address, len(address)))
